// 8-bit 3x3 convolution of stride 1 with a quarter of the multiplications, on 16-bit values.
//
// F(4x4, 3x3) at the points 0, +-1 and +-2 needs only integers if it may give 576 times the sum.
// Computed modulo 2^32, that still holds the sum's lowest 26 bits, so it is exact for sums below
// 2^25. The weights tell whether they are: those too large are stored for `direct` instead.
#pragma once

#include "ei/integer/conv.h"
#include "ei/integer/wide_product.h"

namespace EI_NAMESPACE {

struct IntegerWinograd {
  // One group of at least 2 * kLanes input channels. If the weights are transformed, they are
  // WideProducts' for each panel of channels, their zero points are taken out, and the bias is that
  // for operands less 128.
  IntegerConv direct;
  const Byte* is_transformed = nullptr;

  int block_tiles = 0;  // How many tiles meet each panel of weights in one go.
  // 16-bit values between two tiles' transformed inputs, and between two positions'.
  Index tile_pitch = 0, position_pitch = 0;
};

// Scratch: a block's products with one panel, its transformed inputs, and a pixel of padding.
void run(const Workers& workers, const IntegerWinograd& op);

}  // namespace EI_NAMESPACE
