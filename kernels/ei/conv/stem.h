// The usual first layer: a window seven rows high with a stride of two, over a few channels.
//
// Its even and its odd rows are filters of stride one, with four taps and three. Winograd's
// F(3, 4) down the columns gives three output rows from 11 row products in place of 21. It is not
// applied across as well, since the products would then be too short to run at speed.
#pragma once

#include "ei/conv/epilogue.h"
#include "ei/conv/product.h"

namespace EI_NAMESPACE {

struct StemConv {
  InputImage input;
  Index input_channel_pitch = 1;
  OutputImage output;  // At least kLanes channels.
  Window window;
  // Product's panels over [even rows, odd rows][kx][channel] for each of six points; the odd rows
  // have no part in the last.
  const float* weights = nullptr;
  const float* bias = nullptr;
  Epilogue epilogue;     // With no residual.
  int block_pixels = 0;  // Of one row.
};

// Scratch, each part rounded up to 64 bytes: three pointers for each pixel of a block; six times
// the block's outputs; and 12 rows of its inputs.
void run(const Workers& workers, const StemConv& op);
void compute_rows(const StemConv& op, int image, Range rows, std::byte* scratch);

}  // namespace EI_NAMESPACE
