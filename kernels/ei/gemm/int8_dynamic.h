// The microkernel for 8-bit weights and 8-bit inputs whose scale and zero point are found at run
// time. It writes floats or, if the epilogue has no `input_scale`, the sums themselves:
//
//   sum  = sum of (input - input_zero) * (weight - weight_zero)
//   real = sum * (input_scale * scale) + offset
//
// Each step after the sum is rounded on its own, as a model spells it. The epilogue's `bias` holds
// each channel's total of (weight - weight_zero).
#pragma once

#include "ei/gemm/byte_inputs.h"
#include "ei/simd/integers.h"

namespace EI_NAMESPACE {

TileLoop int8_dynamic_tile_loop(const Gemm& gemm, const Panel& panel, int rows);

inline constexpr Microkernel kInt8Dynamic{{1, kLanes, kGroup, kGroup},
                                          kInt8Tile,
                                          sizeof(Operand),
                                          Int8Steps<true>::kDepthStep,
                                          int8_dynamic_tile_loop,
                                          finish<float>,
                                          pack_bytes,
                                          nullptr,
                                          nullptr,
                                          sum_of_operands};

}  // namespace EI_NAMESPACE
