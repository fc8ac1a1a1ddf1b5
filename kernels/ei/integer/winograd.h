// 8-bit 3x3 convolution of stride 1 with a quarter of the multiplications, on 16-bit values.
//
// F(4x4, 3x3) at the points 0, +-1 and +-2 needs only integers if it may give 576 times the sum.
// Computed modulo 2^32, that still holds the sum's lowest 26 bits, so it is exact for sums below
// 2^25. The weights tell whether they are: those too large are stored for `direct` instead.
#pragma once

#include "ei/conv/direct.h"
#include "ei/gemm/int16.h"

namespace EI_NAMESPACE {

struct IntegerWinograd {
  static constexpr int kPositions = 36;

  // One group of at least 2 * kLanes input channels, and a pixel of padding. If the weights are
  // transformed, they are kInt16's, as [panel][position]; their zero points are taken out; and the
  // bias is that for operands less 128.
  DirectConv direct;
  const Byte* is_transformed = nullptr;

  int block_tiles = 0;  // How many tiles meet each panel of weights in one go.
  // 16-bit values between two tiles' transformed inputs, and between two positions'.
  Index tile_pitch = 0, position_pitch = 0;

  // The parts of the scratch before the transformed inputs: two pointers for each tile, and a
  // block's sums with one panel.
  constexpr Index pointer_bytes() const {
    return PackedWeights::pointer_table_bytes(2 * block_tiles);
  }
  constexpr Index sums_bytes() const {
    return Index{block_tiles} * kPositions * kInt16Tile.vectors * kVectorBytes;
  }
};

constexpr Index scratch_bytes(const IntegerWinograd& op) {
  return max(scratch_bytes(op.direct),
             op.pointer_bytes() + op.sums_bytes() + 2 * op.kPositions * op.position_pitch);
}

void run(const Workers& workers, const IntegerWinograd& op);

}  // namespace EI_NAMESPACE
