// 8-bit convolution as a matrix product. A dense layer is the case of a 1x1 window.
//
// Each block of pixels has its windows gathered into rows of operands. That costs a load and a
// store for what is then multiplied by every output channel, and settles padding, sign and width at
// once.
#pragma once

#include "ei/integer/image.h"
#include "ei/integer/product.h"

namespace EI_NAMESPACE {

struct IntegerConv {
  InputBytes input;
  Encoding input_encoding;
  Window window;
  int groups = 1;
  // Set if the input's evenly spaced pixels are rows of operands as they are.
  bool in_place = false;

  Extent extent;  // Of the output.
  Destination output;

  // For each group, IntegerProduct's panels over [ky][kx][input channel].
  const std::int8_t* weights = nullptr;
  Scaling scaling;  // Each group padded to whole vectors.

  // How many pixels meet each panel of weights in one go; a multiple of kIntegerTilePixels.
  int block_pixels = 0;
  Index block_pitch = 0;  // Operands from one gathered row to the next.
  bool split_channels = false;
  int prefetch_bytes = 0;
};

// Calls body(tiles, panels, scratch) on blocks of at most `block_tiles`, and on all the panels or,
// if `split_channels`, each thread's share of them.
template <class Body>
void for_blocks(const Workers& workers, Index tiles, Index block_tiles, Index panels,
                bool split_channels, const Body& body) {
  const Index parts = split_channels ? min(panels, workers.threads) : 1;
  const Index blocks =
      min(round_up(divide_up(tiles, block_tiles), divide_up(workers.threads, parts)), tiles);
  workers.for_each(blocks * parts, [&](Index item, std::byte* scratch) {
    body(share(tiles, blocks, item % blocks), share(panels, parts, item / blocks), scratch);
  });
}

// Scratch: a block of gathered rows.
void run(const Workers& workers, const IntegerConv& op);

}  // namespace EI_NAMESPACE
