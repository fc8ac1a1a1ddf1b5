// The microkernel for 16-bit inputs and weights, which integer Winograd convolution needs. It has
// no epilogue: it writes whole vectors of 32-bit sums, which wrap around.
#pragma once

#include "ei/gemm/gemm.h"
#include "ei/simd/integers.h"

namespace EI_NAMESPACE {

TileLoop int16_tile_loop(const Gemm& gemm, const Panel& panel, int rows);

inline constexpr Microkernel kInt16{{2, kLanes, Int16Steps::kGroup, Int16Steps::kDepthUnit},
                                    kInt16Tile,
                                    2,
                                    Int16Steps::kDepthStep,
                                    int16_tile_loop};

}  // namespace EI_NAMESPACE
