// What the microkernels for 8-bit inputs do to a block of rows before they multiply it.
#pragma once

#include "ei/gemm/gemm.h"

namespace EI_NAMESPACE {

void pack_bytes(const Gemm& gemm, std::byte* to, Index pitch);

// Weights with zero points need this of each pixel.
std::int32_t sum_of_operands(const Gemm& gemm, Index pixel);

}  // namespace EI_NAMESPACE
