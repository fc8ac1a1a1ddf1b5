// The microkernel for inputs of floats and 8-bit weights, which stand for (weight - weight_zero) *
// scale. They are widened a panel at a time, and the results are those of fp32 on the same values.
// The epilogue's zero points are as unsigned values.
#pragma once

#include "ei/gemm/fp32.h"

namespace EI_NAMESPACE {

void dequantise_panel(const Gemm& gemm, const Panel& panel, float* to);
void multiply_row_by_bytes(const Gemm& gemm, Panel& panel, int first, int end);

inline constexpr Microkernel kInt8Staged{
    {1, kLanes, 1, 1}, kFloatTile,           4, 4, fp32_tile_loop, finish<float>, nullptr,
    dequantise_panel,  multiply_row_by_bytes};

}  // namespace EI_NAMESPACE
