// Convolution as one matrix product, with a pointer per tap in place of a copy of the input.
// A dense layer is the case of a 1x1 window.
#pragma once

#include "ei/conv/epilogue.h"
#include "ei/conv/product.h"

namespace EI_NAMESPACE {

struct DirectConv {
  InputImage input;
  OutputImage output;
  Window window;
  int groups = 1;
  // For an input of few channels, which may then lie in planes: its rows are copied, with their
  // padding, so that a whole row of the window is one run.
  bool copies_input = false;
  Index input_channel_pitch = 1;
  // Optional: the input of a 1x1 convolution whose result is added to this one's.
  InputImage shortcut;
  int shortcut_stride = 1;

  // For each group, Product's panels over [ky][kx][input channel] and then the shortcut's channels.
  Panels weights;
  const float* bias = nullptr;   // Each group padded to whole vectors.
  const float* zeros = nullptr;  // One pixel of padding.
  Epilogue epilogue;

  // How many pixels meet each panel of weights in one go; a multiple of kTilePixels.
  int block_pixels = 0;
  bool split_channels = false;
  int prefetch_bytes = 0;
  // For a 1x1 window whose weights stay in the cache: fetch the next block's pixels instead.
  bool prefetches_pixels = false;
};

// Scratch: for each pixel of a block, a pointer per run and two more; then, from the next multiple
// of 64 bytes, the copied rows.
void run(const Workers& workers, const DirectConv& op);
void compute_rows(const DirectConv& op, int image, Range rows, std::byte* scratch);

}  // namespace EI_NAMESPACE
