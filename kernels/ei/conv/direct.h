// Convolution as one GEMM, with a pointer per tap in place of a copy of the input. A dense layer is
// the case of a 1x1 window. The weights' microkernel settles the precision.
#pragma once

#include "ei/gemm/gemm.h"
#include "ei/window.h"

namespace EI_NAMESPACE {

struct DirectConv {
  AnyInput input;
  bool input_is_signed = false;  // For bytes.
  AnyOutput output;
  Window window;
  int groups = 1;
  // For an input of few channels, which may then lie in planes: its rows are copied, with their
  // padding, so that a whole row of the window is one run.
  bool copies_input = false;
  Index input_channel_pitch = 1;
  // Optional: the input of a 1x1 convolution whose result is added to this one's.
  AnyInput shortcut;
  int shortcut_stride = 1;

  // For each group, panels over [ky][kx][input channel] and then the shortcut's channels.
  PackedWeights weights;
  const void* padding = nullptr;  // One pixel of the input whose real values are zero.
  // Or else that pixel is made in the scratch, of the epilogue's `input_zero`.
  bool makes_padding = false;
  Epilogue epilogue;

  // How many pixels meet each panel of weights in one go; a multiple of the tile's rows.
  int block_pixels = 0;
  bool split_channels = false;
  // Where sizes vary: with fewer pixels than this, the channels are split anyway.
  int few_pixels = 0;
  int prefetch_bytes = 0;
  // For a 1x1 window whose weights stay in the cache: fetch the next block's pixels instead.
  bool prefetches_pixels = false;

  constexpr int runs() const {
    return window.y.kernel * (copies_input ? 1 : window.x.kernel) + (shortcut.channels > 0);
  }
  constexpr Index depth() const {
    return Index{window.y.kernel} * window.x.kernel * (input.channels / groups) + shortcut.channels;
  }

  // The parts of the scratch, in order. Each pixel has a pointer per run, and two more.
  constexpr Index pointer_bytes() const {
    return PackedWeights::pointer_table_bytes(Index{block_pixels} * (runs() + 2));
  }
  constexpr Index padding_bytes() const {
    return makes_padding ? round_up(input.channels, kCacheLine) : 0;
  }
  // Whole rows of one image or, if a row outgrows a block, part of one.
  constexpr Index copy_bytes() const {
    if (!copies_input) return 0;
    const Index rows = output.width >= block_pixels ? 0 : divide_up(block_pixels - 1, output.width);
    const Index columns = (min(output.width, block_pixels) - 1) * window.x.stride + window.x.kernel;
    const Index pixels = (rows * window.y.stride + window.y.span()) * columns;
    return round_up(pixels * input.channels * input.element_bytes, kCacheLine);
  }
};

constexpr Index scratch_bytes(const DirectConv& op) {
  return op.pointer_bytes() + op.padding_bytes() + op.copy_bytes() +
         op.weights.staging_bytes(op.block_pixels, op.depth());
}

void run(const Workers& workers, const DirectConv& op);
void compute_rows(const DirectConv& op, int image, Range rows, std::byte* scratch);

}  // namespace EI_NAMESPACE
