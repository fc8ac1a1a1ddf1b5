// Softmax from 8-bit values to 8-bit values. Only a few lines at a time are ever floats.
#pragma once

#include "ei/encoding.h"
#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

constexpr Index kSoftmaxLines = 8;

struct IntegerSoftmax {
  const void* input = nullptr;
  void* output = nullptr;
  Axes<2> outer;     // Input, output.
  Index length = 0;  // Of a line, which is contiguous in both.
  Encoding input_encoding, output_encoding;
  const float* scales = nullptr;  // The input's, and one over the output's.
};

inline Index scratch_bytes(const IntegerSoftmax& op) {
  return Index{sizeof(float)} * min(kSoftmaxLines, op.outer.count()) * op.length;
}

void run(const Workers& workers, const IntegerSoftmax& op);

}  // namespace EI_NAMESPACE
