// The microkernel that multiplies in half precision and writes halves. Its bias is halves, it takes
// no scales, and it packs inputs that are floats.
#pragma once

#include "ei/gemm/fp16.h"

namespace EI_NAMESPACE {

TileLoop fp16_fast_tile_loop(const Gemm& gemm, const Panel& panel, int rows);

inline constexpr Microkernel kFp16Fast{kFp16.packing, kFp16.tile,   2, 8, fp16_fast_tile_loop,
                                       finish<Half>,  narrow_inputs};

}  // namespace EI_NAMESPACE
