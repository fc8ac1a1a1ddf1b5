// The matrix-product microkernel behind convolutions, dense layers and attention.
#pragma once

#include "ei/runtime/workers.h"
#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

// The register tile. A bundle takes it from its profile.
#if defined(EI_TILE_PIXELS)
constexpr int kTilePixels = EI_TILE_PIXELS;
constexpr int kTileVectors = EI_TILE_VECTORS;
#elif defined(EI_ISA_AVX512)
constexpr int kTilePixels = 6;
constexpr int kTileVectors = 4;
#elif defined(EI_ISA_AVX2)
constexpr int kTilePixels = 4;
constexpr int kTileVectors = 3;
#elif defined(EI_ISA_NEON)
constexpr int kTilePixels = 6;
constexpr int kTileVectors = 4;
#else
constexpr int kTilePixels = 4;
constexpr int kTileVectors = 2;
#endif
constexpr int kTileChannels = kTileVectors * kLanes;

// A narrower panel leaves registers for more pixels, up to as many as x86 has room to point at.
// NEON spends a vector register on each pixel's input, so it gains nothing.
constexpr int tile_pixels(int vectors) {
#if defined(EI_ISA_AVX2) || defined(EI_ISA_AVX512)
  const int fitting = kTilePixels * kTileVectors / vectors;
  return fitting < 8 ? fitting : kTilePixels > 8 ? kTilePixels : 8;
#else
  return static_cast<void>(vectors), kTilePixels;
#endif
}

struct Stretch {
  const void* start = nullptr;
  Index bytes = 0;
};

struct Product;

// A Product's weights: panels of kTileVectors vectors of channels, each [run][depth][channel]. The
// last panel is narrower: its channels rounded up to whole vectors. ei/half has other formats.
struct Panels {
  Panels(const float* floats = nullptr) : values(floats) {}

  int panel_channels() const { return kTileVectors * lanes; }

  // What starts `skipped` values further on, which is at output channel `channel`.
  Panels from(Index skipped, Index channel) const {
    Panels rest = *this;
    rest.values = static_cast<const std::byte*>(values) + skipped * value_bytes;
    if (scales) rest.scales += channel;
    return rest;
  }

  const void* values;
  int value_bytes = sizeof(float);
  int lanes = kLanes;
  // For other formats only: what each channel's values are multiplied by, padded to whole vectors;
  // where in a thread's scratch converted operands go; and the function that reads them.
  const float* scales = nullptr;
  Index staging_offset = 0;
  void (*multiply)(const Product&) = nullptr;
};

// outputs[pixel][channel] = clamp(bias[channel] + sum of inputs * weights +
// residuals[pixel][channel])
//
// A pixel's inputs are `runs` stretches of contiguous floats, such as the taps of a window. Every
// row is named by a pointer, so padding, strides and ring buffers are the caller's business.
struct Product {
  int pixels = 0;
  int channels = 0;

  const float* const* inputs = nullptr;  // [pixel][run]
  Index input_offset = 0;                // Added to each of those.
  int runs = 1;
  int depth = 0;        // The length of a run.
  int last_depth = -1;  // The length of the last run, where it differs.

  Panels weights;
  std::byte* scratch = nullptr;  // The thread's, for formats that stage their operands.
  // While one panel is in use, those at least this far ahead are fetched. 0 fetches nothing.
  int prefetch_bytes = 0;
  // If the weights are in the cache already, what the next product reads and writes is fetched.
  Stretch next_inputs, next_outputs;

  const float* bias = nullptr;  // Optional; padded to whole vectors.
  float* const* outputs = nullptr;
  const float* const* residuals = nullptr;  // Optional; may be the outputs themselves.
  Index output_offset = 0;                  // Added to outputs and residuals.
  bool clamps = false;
  float low = 0, high = 0;

  Index total_depth() const {
    return Index{runs - 1} * depth + (last_depth < 0 ? depth : last_depth);
  }
};

void multiply(const Product& product);

}  // namespace EI_NAMESPACE
