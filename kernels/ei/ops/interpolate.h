// Linear and cubic resizing along two axes, from tables of source positions and weights.
#pragma once

#include <cstdint>

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

struct SampledAxis {
  Index input_length = 1, output_length = 1;
  Index input_step = 0, output_step = 0;
  int taps = 1;
  // [output position][tap]. A first position of -1 is outside the input.
  const std::int32_t* positions = nullptr;
  const float* weights = nullptr;
};

// For floats and halves. It computes in fp32.
template <class T>
struct Interpolate {
  const T* input = nullptr;
  T* output = nullptr;
  Axes<2> outer;  // Input, output.
  SampledAxis rows, columns;
  Index width = 1;  // One more outer axis, contiguous in both.
  float fill = 0;   // The value outside the input.
};

// One row of the input.
template <class T>
Index scratch_bytes(const Interpolate<T>& op) {
  return Index{sizeof(float)} * op.columns.input_length * op.width;
}

template <class T>
void run(const Workers& workers, const Interpolate<T>& op);

}  // namespace EI_NAMESPACE
