// 8-bit convolution in which each channel has a filter of its own.
//
// The window's rows are interleaved in bands of kGroup, so that one dot product takes in a whole
// column of a band: 3 of them for a 3x3 window, where there would be 9 multiplications.
#pragma once

#include "ei/integer/image.h"
#include "ei/integer/scaling.h"

namespace EI_NAMESPACE {

struct IntegerDepthwise {
  InputBytes input;
  Encoding input_encoding;
  Window window;
  Extent extent;  // Of the output.
  Destination output;

  // [vector of channels][band][kx][lane][row of the band], as wide as operands, padded with zeros.
  const void* weights = nullptr;
  Scaling scaling;

  int block_columns = 0;  // Output pixels whose inputs are interleaved in one go.
};

// Scratch: 4 bytes for each band, input column of a block and channel, and four vectors more.
void run(const Workers& workers, const IntegerDepthwise& op);

}  // namespace EI_NAMESPACE
