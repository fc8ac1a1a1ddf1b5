// Layer and group normalisation. The variance is taken about the mean, in a second pass, so that
// a large mean does not cancel it.
#pragma once

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

// Normalises contiguous lines.
struct LayerNorm {
  const float* input = nullptr;
  const float* scale = nullptr;  // Optional; one per element of a line.
  const float* bias = nullptr;   // Likewise.
  float* output = nullptr;
  Axes lines;  // Input, output.
  Index length = 0;
  float epsilon = 0;
};

// Normalises each group of channels of each image; a group of one is instance normalisation.
struct GroupNorm {
  const float* input = nullptr;
  const float* scale = nullptr;  // One per channel.
  const float* bias = nullptr;
  float* output = nullptr;
  Index batch = 0, groups = 0, group_channels = 0, pixels = 0;
  // Both tensors are dense. With channels last, the scratch holds two floats per channel.
  bool channels_last = false;
  float epsilon = 0;
};

void run(const Workers& workers, const LayerNorm& op);
void run(const Workers& workers, const GroupNorm& op);

}  // namespace EI_NAMESPACE
