// 3x3 convolution of stride 1 or 2 with fewer multiplications: tiles of the input are transformed,
// each position in a tile takes one matrix product, and the results are transformed back.
#pragma once

#include "ei/conv/epilogue.h"
#include "ei/conv/product.h"

namespace EI_NAMESPACE {

// A position's products overwrite the inputs of the one before it, which halves the memory that
// must stay in the cache. So each share of the positions needs one spare plane.
constexpr int kWinogradSpares = 16;

struct WinogradConv {
  // At least kLanes channels each. A residual may be the output only if they are whole vectors.
  InputImage input;
  OutputImage output;
  Window window;
  int groups = 1;
  int tile_height = 4, tile_width = 4;  // 2x2, 4x4 or, with a stride of 1, 2x4 outputs.

  // Product's panels for each of (tile_height + 2) x (tile_width + 2) points, and each group.
  Panels weights;
  const float* bias = nullptr;
  const float* zeros = nullptr;  // As many as the input or the output has channels.
  Epilogue epilogue;

  int block_tiles = 0;  // How many tiles meet each panel of weights in one go.
  // A plane holds one position of a block's tiles. Both count floats.
  Index tile_pitch = 0, plane_pitch = 0;
  // Where threads share each block: a plane per position, and kWinogradSpares. If null, threads
  // take blocks of their own, with a plane per position and one spare in their scratch.
  float* shared_planes = nullptr;
  int prefetch_bytes = 0;
};

// Scratch: a pointer per tile of a block, up to a multiple of 64 bytes; tile_pitch floats; planes.
void run(const Workers& workers, const WinogradConv& op);

}  // namespace EI_NAMESPACE
