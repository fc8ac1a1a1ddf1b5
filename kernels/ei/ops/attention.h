// softmax(queries * keys * scale + mask) * values, a few rows at a time, so that the scores never
// leave the cache.
#pragma once

#include "ei/ops/matmul.h"

namespace EI_NAMESPACE {

// The rows of queries, mask and output are contiguous.
struct Attention {
  const float* queries = nullptr;
  RightMatrix keys, values;
  const float* mask = nullptr;  // Optional.
  float* output = nullptr;
  Axes<5> heads;  // Queries, keys, values, output, mask.
  Index rows = 0, block_rows = 0;
  Index query_step = 0, mask_step = 0, output_step = 0;
  float scale = 1;
  bool nan_is_zero = false;  // Among the softmax's results, as a row that is masked whole gives.
};

// The keys and the values, packed, and a block of scores.
inline Index scratch_bytes(const Attention& op) {
  const Index length = op.keys.columns;
  const Index packed =
      op.keys.depth * round_up(length, kLanes) + length * round_up(op.values.columns, kLanes);
  return Index{sizeof(float)} * (packed + op.block_rows * length);
}

void run(const Workers& workers, const Attention& op);

}  // namespace EI_NAMESPACE
