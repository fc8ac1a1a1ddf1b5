// The microkernel for 8-bit inputs and weights, which writes bytes or floats.
#pragma once

#include "ei/gemm/byte_inputs.h"
#include "ei/integer/requantise.h"

namespace EI_NAMESPACE {

TileLoop int8_tile_loop(const Gemm& gemm, const Panel& panel, int rows);

inline constexpr Microkernel kInt8{{1, kLanes, kGroup, kGroup},
                                   kInt8Tile,
                                   sizeof(Operand),
                                   Int8Steps<true>::kDepthStep,
                                   int8_tile_loop,
                                   finish_integer,
                                   pack_bytes};

}  // namespace EI_NAMESPACE
