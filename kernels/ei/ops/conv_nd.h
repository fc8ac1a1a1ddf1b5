// Convolution in up to three dimensions with weights that were not packed, or its transpose.
#pragma once

#include "ei/ops/window_nd.h"

namespace EI_NAMESPACE {

// The channels of the input and of the output are contiguous.
struct ConvNd {
  const float* input = nullptr;
  const float* weights = nullptr;  // [output channel][tap][input channel of its group]
  float* output = nullptr;
  WindowNd window;
  Index groups = 1, group_inputs = 0, group_outputs = 0;
  bool transposed = false;  // The stride and padding then apply to the output.
};

void run(const Workers& workers, const ConvNd& op);

}  // namespace EI_NAMESPACE
