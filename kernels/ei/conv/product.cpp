#include "ei/conv/product.h"

#include <utility>

#include "ei/conv/sum.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kCacheLine = 64;
// Input values per turn of the inner loop: on NEON, one vector's worth.
constexpr int kDepthStep = 4;

// Prefetches per turn. One per two lines of weights keeps up as soon as two tiles share a panel.
constexpr int prefetches(int vectors) {
  return static_cast<int>(divide_up(kDepthStep * vectors * sizeof(Vec), 2 * kCacheLine));
}

#if defined(EI_ISA_AVX512)
constexpr bool kMasksAreFree = true;
#else
constexpr bool kMasksAreFree = false;
#endif

struct Panel {
  const float* weights;
  const float* bias;
  Index output_offset;
  int channels;
  // An address, not a pointer: it may run past the last weight.
  std::uintptr_t prefetch;
  std::uintptr_t prefetch_step;
};

template <int Vectors>
EI_INLINE void prefetch_next(std::uintptr_t& address, std::uintptr_t step) {
  constexpr int kLines = prefetches(Vectors);
  EI_UNROLL
  for (int line = 0; line < kLines; ++line) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + line * kCacheLine), 0, 2);
  }
  address += step;
}

template <int Pixels, int Vectors>
EI_INLINE void add_one(Sum (&sums)[Pixels][Vectors], const float* const (&rows)[Pixels], Index at,
                       const float* weights) {
  Vec weight[Vectors];
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) weight[v] = load(weights + v * kLanes);
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p) {
#if defined(EI_ISA_AVX512) && !defined(EI_KAHAN)
    if constexpr (Vectors == 1) {
      add_product_with(sums[p][0].value, weight[0], rows[p][at]);
      continue;
    }
#endif
    const Vec input = splat(rows[p][at]);
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[p][v].add(input, weight[v]);
  }
}

#if defined(EI_ISA_NEON) && !defined(EI_KAHAN)
template <int Lane, int Pixels, int Vectors>
EI_INLINE void add_lane(Sum (&sums)[Pixels][Vectors], const Vec (&inputs)[Pixels],
                        const float* weights) {
  EI_UNROLL
  for (int v = 0; v < Vectors; v += 2) {
    const float* from = weights + (Lane * Vectors + v) * kLanes;
    const bool paired = v + 1 < Vectors;
    const Vec first = load(from), second = paired ? load(from + kLanes) : first;
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) add_product_by_lane<Lane>(sums[p][v].value, first, inputs[p]);
    if (!paired) break;
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      add_product_by_lane<Lane>(sums[p][(v + 1) % Vectors].value, second, inputs[p]);
    }
  }
}

// Multiplying by lane takes a quarter of the loads that broadcasting would.
template <int Pixels, int Vectors>
EI_INLINE void add_step(Sum (&sums)[Pixels][Vectors], const float* (&rows)[Pixels], Index&,
                        const float* weights) {
  Vec inputs[Pixels];
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p) {
    inputs[p] = load(rows[p]);
    rows[p] += kDepthStep;
    // Keeps this a load that advances its own pointer, where the compiler would add an index.
    __asm__("" : "+r"(rows[p]));
  }
  add_lane<0>(sums, inputs, weights);
  add_lane<1>(sums, inputs, weights);
  add_lane<2>(sums, inputs, weights);
  add_lane<3>(sums, inputs, weights);
}
#else
template <int Pixels, int Vectors>
EI_INLINE void add_step(Sum (&sums)[Pixels][Vectors], const float* (&rows)[Pixels], Index& at,
                        const float* weights) {
  EI_UNROLL
  for (int k = 0; k < kDepthStep; ++k) add_one(sums, rows, at + k, weights + k * Vectors * kLanes);
  at += kDepthStep;
}
#endif

// The way out for a tile whose last vector is not full; rare, so compiled once.
EI_NOINLINE void store_partial(const Product& product, const Panel& panel, Index first_pixel,
                               int pixels, const float* sums) {
  for (Index pixel = first_pixel; pixel < first_pixel + pixels; ++pixel) {
    for (int channel = 0; channel < panel.channels; channel += kLanes, sums += kLanes) {
      const int count = panel.channels - channel < kLanes ? panel.channels - channel : kLanes;
      const Index at = panel.output_offset + channel;
      Vec value = load(sums);
      if (product.residuals) value += load_first(product.residuals[pixel] + at, count);
      if (product.clamps) value = clamp(value, splat(product.low), splat(product.high));
      store_first(product.outputs[pixel] + at, value, count);
    }
  }
}

template <int Pixels, int Vectors>
EI_INLINE void store_tile(const Product& product, const Panel& panel, Index pixel,
                          Sum (&sums)[Pixels][Vectors]) {
  if (!kMasksAreFree && panel.channels != Vectors * kLanes) {
    float values[Pixels * Vectors * kLanes];
    EI_UNROLL
    for (int i = 0; i < Pixels * Vectors; ++i) {
      store(values + i * kLanes, sums[i / Vectors][i % Vectors].value);
    }
    return store_partial(product, panel, pixel, Pixels, values);
  }
  const Index offset = panel.output_offset;
  const auto lanes = [last = panel.channels - (Vectors - 1) * kLanes](int vector) {
    return kMasksAreFree && vector == Vectors - 1 ? last : kLanes;
  };
  if (product.residuals) {
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      const float* residual = product.residuals[pixel + p] + offset;
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v)
        sums[p][v].value += load_first(residual + v * kLanes, lanes(v));
    }
  }
  if (product.clamps) {
    const Vec low = splat(product.low);
    EI_UNROLL
    for (int i = 0; i < Pixels * Vectors; ++i) {
      Vec& value = sums[i / Vectors][i % Vectors].value;
      value = at_least(value, low);
    }
    if (product.high < __builtin_inff()) {
      const Vec high = splat(product.high);
      EI_UNROLL
      for (int i = 0; i < Pixels * Vectors; ++i) {
        Vec& value = sums[i / Vectors][i % Vectors].value;
        value = at_most(value, high);
      }
    }
  }
  float* const* outputs = product.outputs + pixel;
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p) {
    float* output = outputs[p] + offset;
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) store_first(output + v * kLanes, sums[p][v].value, lanes(v));
  }
}

// Pixels `first` to `end`, a multiple of Pixels apart, times one panel.
template <int Pixels, int Vectors>
EI_NOINLINE void multiply_tiles(const Product& product, Panel& panel, int first, int end) {
  std::uintptr_t prefetch = panel.prefetch;
  const std::uintptr_t prefetch_step = panel.prefetch_step;
  for (Index pixel = first; pixel < end; pixel += Pixels) {
    Sum sums[Pixels][Vectors];
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vec bias = panel.bias ? load(panel.bias + v * kLanes) : Vec{};
      EI_UNROLL
      for (int p = 0; p < Pixels; ++p) sums[p][v].start(bias);
    }
    if (product.residuals) {
      // A panel takes a line or two from each pixel, a pattern that hardware does not foresee.
      EI_UNROLL
      for (int p = 0; p < Pixels; ++p) {
        EI_UNROLL
        for (int at = 0; at < Vectors * kLanes; at += kCacheLine / 4) {
          __builtin_prefetch(product.residuals[pixel + p] + panel.output_offset + at);
        }
      }
    }

    const float* weights = panel.weights;
    const Index runs = product.runs;
    const float* const* inputs = product.inputs + pixel * runs;
    Index left = runs;
    do {
      const float* rows[Pixels];
      EI_UNROLL
      for (int p = 0; p < Pixels; ++p) rows[p] = inputs[p * runs] + product.input_offset;
      const Index depth = left == 1 && product.last_depth >= 0 ? product.last_depth : product.depth;
      const float* const steps_end = weights + (depth & -kDepthStep) * Vectors * kLanes;
      Index at = 0;  // The next input is rows[p][at].
      for (; weights != steps_end; weights += kDepthStep * Vectors * kLanes) {
        prefetch_next<Vectors>(prefetch, prefetch_step);
        add_step(sums, rows, at, weights);
      }
      for (Index rest = depth & (kDepthStep - 1); rest > 0; --rest, weights += Vectors * kLanes) {
        add_one(sums, rows, at++, weights);
      }
      ++inputs;
    } while (--left > 0);
    store_tile(product, panel, pixel, sums);
  }
  panel.prefetch = prefetch;
}

using TileKernel = void (*)(const Product&, Panel&, int, int);

template <int... Shape>
TileKernel tile_kernel(int pixels, int vectors, std::integer_sequence<int, Shape...>) {
  constexpr auto height = [](int shape) {
    const int wanted = shape / kTileVectors + 1, most = tile_pixels(shape % kTileVectors + 1);
    return wanted < most ? wanted : most;
  };
  static constexpr TileKernel kKernels[] = {
      multiply_tiles<height(Shape), Shape % kTileVectors + 1>...};
  return kKernels[(pixels - 1) * kTileVectors + vectors - 1];
}

TileKernel tile_kernel(int pixels, int vectors) {
  return tile_kernel(pixels, vectors,
                     std::make_integer_sequence<int, tile_pixels(1) * kTileVectors>{});
}

// The result may point past the end of its buffer; a prefetch there does nothing.
const void* beyond(const void* start, Index bytes) {
  return reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(start) + bytes);
}

// What to fetch while the panel at `channel` is in use.
Stretch wanted_next(const Product& product, const Panel& panel, int channel) {
  const Index depth = product.total_depth();
  if (product.next_inputs.bytes > 0) {
    const int panels = (product.channels + kTileChannels - 1) / kTileChannels;
    const int for_inputs = (panels + 1) / 2, index = channel / kTileChannels;
    const bool early = index < for_inputs;
    const Stretch& whole = early ? product.next_inputs : product.next_outputs;
    const Index bytes = whole.bytes / (early ? for_inputs : panels - for_inputs);
    const Index skipped = bytes * (early ? index : index - for_inputs);
    return {beyond(whole.start, skipped), bytes};
  }
  if (product.prefetch_bytes == 0) return {panel.weights, 0};
  const Index bytes = depth * round_up(panel.channels, kLanes) * 4;
  const Index whole_panel = depth * kTileChannels * 4;
  const Index ahead = whole_panel > product.prefetch_bytes ? whole_panel : product.prefetch_bytes;
  return {beyond(panel.weights, ahead), bytes};
}

}  // namespace

void multiply(const Product& product) {
  if (product.pixels == 0) return;
  const Index depth = product.total_depth();
  const Index turns = depth < kDepthStep ? 1 : depth / kDepthStep;
  for (int channel = 0; channel < product.channels; channel += kTileChannels) {
    Panel panel;
    panel.weights = product.weights + channel * depth;
    panel.bias = product.bias ? product.bias + channel : nullptr;
    panel.output_offset = product.output_offset + channel;
    const int left = product.channels - channel;
    panel.channels = left < kTileChannels ? left : kTileChannels;
    const int vectors = (panel.channels + kLanes - 1) / kLanes;

    // Tiles of two heights, one apart: a stub of one or two pixels would wait on its own sums.
    const int tiles = (product.pixels + tile_pixels(vectors) - 1) / tile_pixels(vectors);
    const int height = product.pixels / tiles;
    const int in_taller = product.pixels % tiles * (height + 1);

    // Spread over all the tiles, so that memory is busy all the time that the multipliers are.
    const Stretch next = wanted_next(product, panel, channel);
    const Index step = divide_up(next.bytes, tiles * turns);
    const Index most = prefetches(vectors) * kCacheLine;
    panel.prefetch = reinterpret_cast<std::uintptr_t>(next.start);
    panel.prefetch_step = step < most ? step : most;

    if (in_taller > 0) tile_kernel(height + 1, vectors)(product, panel, 0, in_taller);
    tile_kernel(height, vectors)(product, panel, in_taller, product.pixels);
  }
}

}  // namespace EI_NAMESPACE
