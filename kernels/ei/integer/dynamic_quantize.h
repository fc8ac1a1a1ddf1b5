// ONNX's DynamicQuantizeLinear: spreads a tensor's own range, with zero in it, over 256 steps.
#pragma once

#include "ei/simd/base.h"

namespace EI_NAMESPACE {

// A tensor of zeros gets a scale of 1, as in ONNX Runtime. One with a NaN gets a scale of NaN.
struct DynamicQuantize {
  Index rows = 0, columns = 0;
  const float* input = nullptr;
  void* output = nullptr;
  Index input_pitch = 0, output_pitch = 0;
  float* scale = nullptr;
  void* zero_point = nullptr;
  bool is_signed = false;  // Of the output and its zero point.
};

void run(const Workers& workers, const DynamicQuantize& op);

}  // namespace EI_NAMESPACE
