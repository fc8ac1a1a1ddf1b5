// 3x3 convolution of stride 1 or 2 with fewer multiplications: tiles of the input are transformed,
// each position in a tile takes one GEMM, and the results are transformed back.
#pragma once

#include "ei/gemm/gemm.h"
#include "ei/window.h"

namespace EI_NAMESPACE {

// A position's sums overwrite the inputs of the one before it, which halves the memory that must
// stay in the cache. So each share of the positions needs one spare plane.
constexpr int kWinogradSpares = 16;

// Along one axis: a tile's inputs, and as many positions.
constexpr int winograd_patch(int outputs, int stride) { return (outputs - 1) * stride + 3; }

template <class T>
struct WinogradConv {
  // At least a vector of channels each. A residual may be the output only if they are whole
  // vectors.
  Image<const T> input;
  Image<T> output;
  Window window;
  int groups = 1;
  int tile_height = 4, tile_width = 4;  // 2x2, 4x4 or, with a stride of 1, 2x4 outputs.

  // Panels for each of (tile_height + 2) x (tile_width + 2) points, and each group.
  PackedWeights weights;
  const T* padding = nullptr;  // As many zeros as the input or the output has channels.
  Epilogue epilogue;           // Its bias is of type T, and not padded.

  int block_tiles = 0;  // How many tiles meet each panel of weights in one go.
  // A plane holds one position of a block's tiles. Both count elements.
  Index tile_pitch = 0, plane_pitch = 0;
  // Threads take blocks of their own, with a plane per position and one spare in their scratch; or
  // they share each block, in `shared_planes`: a plane per position, and kWinogradSpares.
  bool shares_planes = false;
  T* shared_planes = nullptr;
  int prefetch_bytes = 0;

  constexpr int positions() const {
    return winograd_patch(tile_height, window.y.stride) *
           winograd_patch(tile_width, window.x.stride);
  }

  // The scratch has a pointer for each tile, then the GEMM's staging, one tile, and the planes.
  constexpr Index pointer_bytes() const { return PackedWeights::pointer_table_bytes(block_tiles); }
  constexpr Index staging_bytes() const {
    return round_up(weights.staging_bytes(block_tiles, input.channels / groups), kCacheLine);
  }
};

template <class T>
constexpr Index scratch_bytes(const WinogradConv<T>& op) {
  const Index planes = op.shares_planes ? 0 : (op.positions() + 1) * op.plane_pitch;
  return op.pointer_bytes() + op.staging_bytes() + (op.tile_pitch + planes) * Index{sizeof(T)};
}

template <class T>
void run(const Workers& workers, const WinogradConv<T>& op);

}  // namespace EI_NAMESPACE
