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
  Axes<2> lines;  // Input, output.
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
  bool channels_last = false;  // Either way, both tensors are dense.
  float epsilon = 0;
};

// Each channel's mean and gain.
inline Index scratch_bytes(const GroupNorm& op) {
  return op.channels_last ? 2 * Index{sizeof(float)} * op.groups * op.group_channels : 0;
}

void run(const Workers& workers, const LayerNorm& op);
void run(const Workers& workers, const GroupNorm& op);

}  // namespace EI_NAMESPACE
