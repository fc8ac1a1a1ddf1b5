// The microkernel that multiplies in half precision and writes floats. It takes scales, and packs
// inputs that are floats.
//
// A sum's error grows with its length, so only a few dozen products are summed in halves, and those
// sums are added up in fp32. An overflow gives NaN: a clamp or a sigmoid would hide an infinity.
#pragma once

#include "ei/gemm/fp32.h"

#if !defined(EI_HAS_HALF_ARITHMETIC)
#error "The profile has the CPU feature asimdhp, so its compiler_flags need +fp16 in -march"
#endif

namespace EI_NAMESPACE {

TileLoop fp16_tile_loop(const Gemm& gemm, const Panel& panel, int rows);
void narrow_inputs(const Gemm& gemm, std::byte* to, Index pitch);

inline constexpr Microkernel kFp16{
    {2, kLanesOf<Half>, 1, 1}, kFloatTile, 2, 8, fp16_tile_loop, finish<float>, narrow_inputs};

}  // namespace EI_NAMESPACE
