// Softmax and its logarithm. The largest value is subtracted first, and -inf gets weight 0.
#pragma once

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

struct Softmax {
  const float* input = nullptr;
  float* output = nullptr;
  Axes<2> outer;    // Input, output.
  Index width = 1;  // One more outer axis, contiguous in both.
  Index length = 0, input_step = 1, output_step = 1;
  bool log = false;
};

void run(const Workers& workers, const Softmax& op);

// The softmax of contiguous lines that lie `length` apart. `to` may be `from`.
void softmax_lines(const float* from, float* to, Index lines, Index length);

}  // namespace EI_NAMESPACE
