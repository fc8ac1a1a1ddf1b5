// softmax(queries * keys * scale + mask) * values, a block of rows by a block of keys at a time, so
// that the scores never leave the cache. Each row keeps a running peak and sum between blocks.
#pragma once

#include "ei/ops/matmul.h"

namespace EI_NAMESPACE {

constexpr Index kMostBlockKeys = 256, kMostBlockRows = 96;

// The rows of queries, mask, output and weights are contiguous.
struct Attention {
  const float* queries = nullptr;
  RightMatrix keys, values;
  const float* mask = nullptr;  // Optional.
  float* output = nullptr;
  float* weights = nullptr;  // Optional: the softmax, for a model that gives it out.
  Axes<6> heads;             // Queries, keys, values, output, mask, weights.
  // All that share a head's keys and values, as grouped queries do: queries, output, mask, weights.
  Axes<4> rows;
  Index block_rows = 0;
  float scale = 1;
  bool nan_is_zero = false;  // Among the softmax's results, as a row that is masked whole gives.
};

// A block of keys and one of values, packed, and a block of scores.
inline Index scratch_bytes(const Attention& op) {
  const Index keys = round_up(min(op.keys.columns, kMostBlockKeys), kLanes);
  const Index packed = op.keys.depth + round_up(op.values.columns, kLanes);
  return Index{sizeof(float)} * keys * (packed + op.block_rows);
}

void run(const Workers& workers, const Attention& op);

}  // namespace EI_NAMESPACE
