// The microkernel for half-precision weights that are widened a panel at a time, once for all its
// tiles. It is for CPUs on which a conversion takes a multiplication's turn, and takes scales.
#pragma once

#include "ei/gemm/fp32.h"

namespace EI_NAMESPACE {

void widen_panel(const Gemm& gemm, const Panel& panel, float* to);

inline constexpr Microkernel kFp16Staged{{2, kLanes, 1, 1}, kFloatTile,    4,       4,
                                         fp32_tile_loop,    finish<float>, nullptr, widen_panel};

}  // namespace EI_NAMESPACE
