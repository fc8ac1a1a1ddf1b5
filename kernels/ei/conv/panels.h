// Divides a Product into panels and tiles, whatever the format of its weights.
#pragma once

#include <utility>

#include "ei/conv/product.h"

namespace EI_NAMESPACE {

// Prefetches per turn of a tile's inner loop. One per two lines of weights keeps up as soon
// as two tiles share a panel.
template <class Weight>
constexpr int prefetches(int depth_step, int channels) {
  return static_cast<int>(divide_up(depth_step * channels * sizeof(Weight), 2 * kCacheLine));
}

struct Panel {
  const void* weights;
  const float* scales;
  const float* bias;
  Index output_offset;
  int channels;
  // An address, not a pointer: it may run past the last weight.
  std::uintptr_t prefetch;
  std::uintptr_t prefetch_step;
};

template <int Lines>
EI_INLINE void prefetch_next(std::uintptr_t& address, std::uintptr_t step) {
  EI_UNROLL
  for (int line = 0; line < Lines; ++line) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + line * kCacheLine), 0, 2);
  }
  address += step;
}

// A panel takes a line or two from each pixel, a pattern that hardware does not foresee.
template <int Pixels, int Channels>
EI_INLINE void prefetch_residuals(const Product& product, const Panel& panel, Index pixel) {
  if (!product.residuals) return;
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p) {
    EI_UNROLL
    for (int at = 0; at < Channels; at += kCacheLine / 4) {
      __builtin_prefetch(product.residuals[pixel + p] + panel.output_offset + at);
    }
  }
}

// The way out for a tile whose last vector is not full; rare, so compiled once.
void store_partial(const Product& product, const Panel& panel, Index first_pixel, int pixels,
                   const float* sums);

// Pixels `first` to `end`, a multiple of the tile's height apart, times one panel.
using TileKernel = void (*)(const Product&, Panel&, int first, int end);

template <class Tiles, int... Shape>
TileKernel tile_kernel(int pixels, int vectors, std::integer_sequence<int, Shape...>) {
  constexpr auto height = [](int shape) {
    const int wanted = shape / kTileVectors + 1, most = tile_pixels(shape % kTileVectors + 1);
    return wanted < most ? wanted : most;
  };
  static constexpr TileKernel kKernels[] = {
      Tiles::template kKernel<height(Shape), Shape % kTileVectors + 1>...};
  return kKernels[(pixels - 1) * kTileVectors + vectors - 1];
}

// Tiles::kKernel<pixels, vectors>.
template <class Tiles>
TileKernel tile_kernel(int pixels, int vectors) {
  return tile_kernel<Tiles>(pixels, vectors,
                            std::make_integer_sequence<int, tile_pixels(1) * kTileVectors>{});
}

// What multiply_panels() must know of a format. The others say how they differ from this one.
struct FloatFormat {
  using Weight = float;
  static constexpr int kVectorLanes = kLanes;
  static constexpr int kDepthStep = 4;
  static constexpr int prefetch_lines(int vectors) {
    return prefetches<Weight>(kDepthStep, vectors * kVectorLanes);
  }
  static TileKernel kernel(int pixels, int vectors);
  static void prepare(const Product&, Panel&) {}
};

// The result may point past the end of its buffer; a prefetch there does nothing.
inline const void* beyond(const void* start, Index bytes) {
  return reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(start) + bytes);
}

// What to fetch while the panel at `channel` is in use.
template <class Format>
EI_INLINE Stretch wanted_next(const Product& product, const Panel& panel, int channel) {
  constexpr int kWidth = kTileVectors * Format::kVectorLanes;
  if (product.next_inputs.bytes > 0) {
    const int panels = (product.channels + kWidth - 1) / kWidth;
    const int for_inputs = (panels + 1) / 2, index = channel / kWidth;
    const bool early = index < for_inputs;
    const Stretch& whole = early ? product.next_inputs : product.next_outputs;
    const Index bytes = whole.bytes / (early ? for_inputs : panels - for_inputs);
    const Index skipped = bytes * (early ? index : index - for_inputs);
    return {beyond(whole.start, skipped), bytes};
  }
  if (product.prefetch_bytes == 0) return {panel.weights, 0};
  const Index channel_bytes = product.total_depth() * sizeof(typename Format::Weight);
  const Index whole_panel = channel_bytes * kWidth;
  const Index ahead = whole_panel > product.prefetch_bytes ? whole_panel : product.prefetch_bytes;
  return {beyond(panel.weights, ahead),
          channel_bytes * round_up(panel.channels, Format::kVectorLanes)};
}

template <class Format>
EI_INLINE void multiply_panels(const Product& product) {
  constexpr int kWidth = kTileVectors * Format::kVectorLanes;
  const Panels& weights = product.weights;
  const Index depth = product.total_depth();
  const Index turns = depth < Format::kDepthStep ? 1 : depth / Format::kDepthStep;
  for (int channel = 0; channel < product.channels; channel += kWidth) {
    Panel panel;
    panel.weights = static_cast<const typename Format::Weight*>(weights.values) + channel * depth;
    panel.scales = weights.scales ? weights.scales + channel : nullptr;
    panel.bias = product.bias ? product.bias + channel : nullptr;
    panel.output_offset = product.output_offset + channel;
    const int left = product.channels - channel;
    panel.channels = left < kWidth ? left : kWidth;
    const int vectors = (panel.channels + Format::kVectorLanes - 1) / Format::kVectorLanes;

    // Tiles of two heights, one apart: a stub of one or two pixels would wait on its own sums.
    const int tiles = (product.pixels + tile_pixels(vectors) - 1) / tile_pixels(vectors);
    const int height = product.pixels / tiles;
    const int in_taller = product.pixels % tiles * (height + 1);

    // Spread over all the tiles, so that memory is busy all the time that the multipliers are.
    const Stretch next = wanted_next<Format>(product, panel, channel);
    const Index step = divide_up(next.bytes, tiles * turns);
    const Index most = Format::prefetch_lines(vectors) * kCacheLine;
    panel.prefetch = reinterpret_cast<std::uintptr_t>(next.start);
    panel.prefetch_step = step < most ? step : most;

    Format::prepare(product, panel);
    if (in_taller > 0) Format::kernel(height + 1, vectors)(product, panel, 0, in_taller);
    Format::kernel(height, vectors)(product, panel, in_taller, product.pixels);
  }
}

}  // namespace EI_NAMESPACE
