// The microkernel for half-precision weights that are widened in registers, each time that they are
// read. It takes scales.
#pragma once

#include "ei/gemm/fp32.h"

namespace EI_NAMESPACE {

TileLoop fp16_widened_tile_loop(const Gemm& gemm, const Panel& panel, int rows);

inline constexpr Microkernel kFp16Widened{{2, kLanes, 1, 1},      kFloatTile,   4, 4,
                                          fp16_widened_tile_loop, finish<float>};

}  // namespace EI_NAMESPACE
