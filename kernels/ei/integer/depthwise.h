// 8-bit convolution in which each channel has a filter of its own.
//
// The window's rows are interleaved in bands of kGroup, so that one dot product takes in a whole
// column of a band: 3 of them for a 3x3 window, where there would be 9 multiplications.
// NEON has kernels of its own for the usual windows, which read the same weights.
#pragma once

#include "ei/gemm/epilogue.h"
#include "ei/simd/integers.h"
#include "ei/window.h"

namespace EI_NAMESPACE {

struct IntegerDepthwise {
  Image<const Byte> input;
  Encoding input_encoding;
  AnyOutput output;  // Bytes or floats.
  Window window;

  // [vector of channels][band][kx][lane][row of the band], as wide as operands, padded with zeros.
  const void* weights = nullptr;
  Epilogue epilogue;  // A residual must be `residual_last`.

  int block_columns = 0;  // Output pixels whose inputs are interleaved in one go.
};

// A lane for each band, input column of a block and channel, and room to overrun by four vectors.
constexpr Index scratch_bytes(const IntegerDepthwise& op) {
  const Index columns = Index{op.block_columns - 1} * op.window.x.stride + op.window.x.span();
  return 4 * (divide_up(op.window.y.kernel, kGroup) * columns * op.input.channels + kVectorBytes);
}

void compute_rows(const IntegerDepthwise& op, int image, Range rows, std::byte* scratch);
inline void run(const Workers& workers, const IntegerDepthwise& op) { run_by_rows(workers, op); }

}  // namespace EI_NAMESPACE
