// The microkernel for floats.
#pragma once

#include "ei/gemm/gemm.h"
#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

#if defined(EI_TILE_PIXELS)
constexpr TileShape kFloatTile{EI_TILE_PIXELS, EI_TILE_VECTORS, kUsualFloatTile.most_rows};
#else
constexpr TileShape kFloatTile = kUsualFloatTile;
#endif

TileLoop fp32_tile_loop(const Gemm& gemm, const Panel& panel, int rows);

inline constexpr Microkernel kFp32{{4, kLanes, 1, 1}, kFloatTile,   4, 4,
                                   fp32_tile_loop,    finish<float>};

}  // namespace EI_NAMESPACE
