// Local response normalisation, with the channels contiguous.
#pragma once

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

struct Lrn {
  const float* input = nullptr;
  float* output = nullptr;
  Axes<2> pixels;  // Input, output.
  Index channels = 0;
  Index before = 0, after = 0;  // The neighbouring channels that count.
  // output = input / (bias + gain * sum of squares) ^ beta
  float bias = 1, gain = 0, beta = 0;
};

// One pixel's squares, padded.
inline Index scratch_bytes(const Lrn& op) {
  return Index{sizeof(float)} * (op.before + op.channels + op.after);
}

void run(const Workers& workers, const Lrn& op);

}  // namespace EI_NAMESPACE
