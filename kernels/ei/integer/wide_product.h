// The product of 16-bit matrices that integer Winograd convolution needs. Sums wrap around.
#pragma once

#include "ei/integer/simd.h"

namespace EI_NAMESPACE {

// For each of `matrices`: outputs[row] = inputs[row] * one panel of weights.
struct WideProducts {
  int matrices = 0, rows = 0;
  int vectors = 0;  // The panel's width, up to kWideTileVectors.
  Index depth = 0;  // A multiple of kWideDepthUnit.

  const std::int16_t* inputs = nullptr;
  Index row_pitch = 0, matrix_pitch = 0;
  // [matrix][depth / kWideGroup][channel][kWideGroup]
  const std::int16_t* weights = nullptr;
  int prefetch_bytes = 0;
  // [row][matrix][kWideTileVectors]
  IntVec* outputs = nullptr;
};

void multiply(const WideProducts& products);

}  // namespace EI_NAMESPACE
