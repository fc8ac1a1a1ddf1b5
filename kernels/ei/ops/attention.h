// softmax(queries * keys * scale + mask) * values, a few rows at a time, so that the scores never
// leave the cache.
#pragma once

#include "ei/ops/matmul.h"

namespace EI_NAMESPACE {

// The scratch holds the keys and the values, their columns rounded up to whole vectors, and
// `block_rows` rows of scores. The rows of queries, mask and output are contiguous.
struct Attention {
  const float* queries = nullptr;
  RightMatrix keys, values;
  const float* mask = nullptr;  // Optional.
  float* output = nullptr;
  Axes sources;  // Queries, keys, values.
  Axes results;  // The same axes for the output and the mask.
  Index rows = 0, block_rows = 0;
  Index query_step = 0, mask_step = 0, output_step = 0;
  float scale = 1;
  bool nan_is_zero = false;  // Among the softmax's results, as a row that is masked whole gives.
};

void run(const Workers& workers, const Attention& op);

}  // namespace EI_NAMESPACE
