#include "ei/integer/product.h"

#include <utility>

namespace EI_NAMESPACE {
namespace {

struct Panel {
  Rounding rounding;
  const std::int8_t* weights;
  Scaling scaling;
  Destination output;
  int channels;
  // Whether a tile can go from its registers straight to the output.
  bool is_plain;
  // An address, not a pointer: it may run past the last weight.
  std::uintptr_t prefetch;
  std::uintptr_t prefetch_step;
};

// add_step() takes kDepthUnit operands of each row. The next are at rows[p] + at.
#if defined(EI_ISA_NEON) && defined(EI_DOT_PRODUCT)
constexpr bool kCanPair = false;

template <int Lane, int Pixels, int Vectors>
EI_INLINE void add_lane(IntSum (&sums)[Pixels][Vectors], const IntVec (&operands)[Pixels],
                        const std::int8_t* weights) {
  EI_UNROLL
  for (int v = 0; v < Vectors; v += 2) {
    const std::int8_t* from = weights + (Lane * Vectors + v) * kVectorBytes;
    const bool both = v + 1 < Vectors;
    const IntVec first = load_weights(from);
    const IntVec second = both ? load_weights(from + kVectorBytes) : first;
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) sums[p][v].template add_lane<Lane>(operands[p], first);
    if (!both) break;
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      sums[p][(v + 1) % Vectors].template add_lane<Lane>(operands[p], second);
    }
  }
}

template <bool, int Pixels, int Vectors>
EI_INLINE void add_step(IntSum (&sums)[Pixels][Vectors], const Operand* (&rows)[Pixels], Index at,
                        const std::int8_t* weights) {
  IntVec operands[Pixels];
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p) operands[p] = load_as<IntVec>(rows[p] + at);
  add_lane<0>(sums, operands, weights);
  add_lane<1>(sums, operands, weights);
  add_lane<2>(sums, operands, weights);
  add_lane<3>(sums, operands, weights);
}
#elif defined(EI_ISA_NEON)
constexpr bool kCanPair = true;

template <bool Paired, int Pixels, int Vectors>
EI_INLINE void add_step(IntSum (&sums)[Pixels][Vectors], const Operand* (&rows)[Pixels], Index,
                        const std::int8_t* weights) {
  IntVec weight[2 * Vectors];
  EI_UNROLL
  for (int v = 0; v < 2 * Vectors; ++v) weight[v] = load_weights(weights + v * kVectorBytes);
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p) {
    IntVec first, second;
    // The compilers' own code for this takes twice the instructions.
    __asm__ volatile("ld1r {%0.4s}, [%2], #4\n\tld1r {%1.4s}, [%2], #4"
                     : "=w"(first), "=w"(second), "+r"(rows[p])
                     :
                     : "memory");
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      if constexpr (Paired) {
        sums[p][v].add_pair(first, weight[v], second, weight[Vectors + v]);
      } else {
        sums[p][v].add(first, weight[v]);
        sums[p][v].add(second, weight[Vectors + v]);
      }
    }
  }
}
#else
constexpr bool kCanPair = false;

template <bool, int Pixels, int Vectors>
EI_INLINE void add_step(IntSum (&sums)[Pixels][Vectors], const Operand* (&rows)[Pixels], Index at,
                        const std::int8_t* weights) {
  IntVec weight[Vectors];
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) weight[v] = load_weights(weights + v * kLanes * kGroup);
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p) {
    const IntVec operands = IntVec{} + load_as<std::int32_t>(rows[p] + at);
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[p][v].add(operands, weight[v]);
  }
}
#endif

std::int32_t sum_of(const Operand* row, Index count) {
  IntSum sums;
  sums.start(IntVec{});
  Index at = 0;
  for (; at + kLanes * kGroup <= count; at += kLanes * kGroup) {
    sums.add(load_as<IntVec>(row + at), IntVec{} + kOnes);
  }
  std::int32_t total = 0;
  for (int lane = 0; lane < kLanes; ++lane) total += sums.total()[lane];
  for (; at < count; ++at) total += row[at];
  return total;
}

// The way out for a tile that is not plain; compiled once.
EI_NOINLINE void store_any(const IntegerProduct& product, const Panel& panel, Index first_pixel,
                           int pixels, const IntVec* sums) {
  const Scaling scaling = panel.scaling;
  const Destination output = panel.output;
  const int channels = panel.channels;
  for (Index pixel = first_pixel; pixel < first_pixel + pixels; ++pixel) {
    IntVec operand_sums{};
    if (scaling.has_weight_zeros()) {
      operand_sums += sum_of(product.inputs + pixel * product.input_pitch, product.depth);
    }
    for (int channel = 0; channel < channels; channel += kLanes) {
      const int count = channels - channel < kLanes ? channels - channel : kLanes;
      const Vec real = scaling.real(*sums++, operand_sums, channel);
      output.write(pixel, channel, real, count, panel.rounding);
    }
  }
}

template <int Pixels, int Vectors>
EI_INLINE void store_tile(const IntegerProduct& product, const Panel& panel, Index pixel,
                          const IntSum (&sums)[Pixels][Vectors]) {
  if (__builtin_expect(!panel.is_plain, 0)) {
    IntVec totals[Pixels * Vectors];
    EI_UNROLL
    for (int i = 0; i < Pixels * Vectors; ++i) totals[i] = sums[i / Vectors][i % Vectors].total();
    return store_any(product, panel, pixel, Pixels, totals);
  }
  const int count = kMasksAreFree ? panel.channels : Vectors * kLanes;
  const Index pitch = panel.output.pixel_pitch;
  Byte* to = panel.output.bytes(pixel);
  const Rounding rounding = panel.rounding;
  Vec real[Pixels][Vectors];
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const Vec scale = load(panel.scaling.scale + v * kLanes);
    const Vec offset = load(panel.scaling.offset + v * kLanes);
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) real[p][v] = to_float(sums[p][v].total()) * scale + offset;
  }
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p, to += pitch) rounding.store(to, real[p], count);
}

// Lines of weights to fetch in each turn: half of what a turn reads keeps up, once two tiles share
// a panel.
constexpr int prefetches(int vectors) {
  return static_cast<int>(divide_up(kDepthUnit * vectors * kLanes, 2 * kCacheLine));
}

// Pixels `first` to `end`, a multiple of Pixels apart, times one panel.
template <int Pixels, int Vectors, bool Paired>
EI_NOINLINE void multiply_tiles(const IntegerProduct& product, Panel& panel, int first, int end) {
  constexpr int kLines = prefetches(Vectors);
  std::uintptr_t prefetch = panel.prefetch;
  const std::uintptr_t prefetch_step = panel.prefetch_step;
  const Index depth = product.padded_depth(), pitch = product.input_pitch;
  for (Index pixel = first; pixel < end; pixel += Pixels) {
    IntSum sums[Pixels][Vectors];
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const auto bias = load_as<IntVec>(panel.scaling.bias + v * kLanes);
      EI_UNROLL
      for (int p = 0; p < Pixels; ++p) sums[p][v].start(bias);
    }
    const Operand* rows[Pixels];
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) rows[p] = product.inputs + (pixel + p) * pitch;
    if constexpr (kIntegerTileChannels >= kCacheLine) {
      // A panel writes one line of each pixel, a pattern that hardware does not foresee.
      EI_UNROLL
      for (int p = 0; p < Pixels; ++p) __builtin_prefetch(panel.output.bytes(pixel + p), 1);
    }
    const std::int8_t* weights = panel.weights;
    Index at = 0;
    do {
      EI_UNROLL
      for (int line = 0; line < kLines; ++line) {
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch + line * kCacheLine), 0, 2);
      }
      prefetch += prefetch_step;
      add_step<Paired>(sums, rows, at, weights);
      weights += kDepthUnit * Vectors * kLanes;
      at += kDepthUnit;
    } while (at != depth);
    store_tile(product, panel, pixel, sums);
  }
  panel.prefetch = prefetch;
}

using TileKernel = void (*)(const IntegerProduct&, Panel&, int, int);

template <bool Paired, int... Shape>
TileKernel tile_kernel(int shape, std::integer_sequence<int, Shape...>) {
  static constexpr TileKernel kKernels[] = {
      multiply_tiles<Shape / kIntegerTileVectors + 1, Shape % kIntegerTileVectors + 1, Paired>...};
  return kKernels[shape];
}

TileKernel tile_kernel(int pixels, int vectors, const Scaling& scaling) {
  const int shape = (pixels - 1) * kIntegerTileVectors + vectors - 1;
  const std::make_integer_sequence<int, kIntegerTilePixels * kIntegerTileVectors> shapes;
  return scaling.has_lowest_weight() ? tile_kernel<false>(shape, shapes)
                                     : tile_kernel<kCanPair>(shape, shapes);
}

}  // namespace

void multiply(const IntegerProduct& product) {
  if (product.pixels == 0) return;
  const Index depth = product.padded_depth();
  const bool is_plain = !product.scaling.has_weight_zeros() && !product.output.is_float();
  // Tiles of two heights, one apart: a stub of one or two pixels would wait on its own sums.
  const int tiles = (product.pixels + kIntegerTilePixels - 1) / kIntegerTilePixels;
  const int height = product.pixels / tiles;
  const int in_taller = product.pixels % tiles * (height + 1);

  Panel panel{product.output.rounding(), {}, {}, {}, 0, false, 0, 0};
  for (int channel = 0; channel < product.channels; channel += kIntegerTileChannels) {
    const int left = product.channels - channel;
    panel.channels = left < kIntegerTileChannels ? left : kIntegerTileChannels;
    const int vectors = (panel.channels + kLanes - 1) / kLanes;
    panel.weights = product.weights + channel * depth;
    panel.scaling = product.scaling.from(channel);
    panel.output = product.output.from(0, channel);
    panel.is_plain = is_plain && (kMasksAreFree || panel.channels % kLanes == 0);

    // Spread over all the tiles, so that memory is busy all the time that the multipliers are.
    panel.prefetch = reinterpret_cast<std::uintptr_t>(panel.weights);
    if (product.prefetch_bytes > 0) {
      const Index whole = depth * kIntegerTileChannels, most = prefetches(vectors) * kCacheLine;
      const Index step = (kDepthUnit * vectors * kLanes + tiles - 1) / tiles;
      panel.prefetch += whole > product.prefetch_bytes ? whole : product.prefetch_bytes;
      panel.prefetch_step = step < most ? step : most;
    }

    if (in_taller > 0) {
      tile_kernel(height + 1, vectors, product.scaling)(product, panel, 0, in_taller);
    }
    tile_kernel(height, vectors, product.scaling)(product, panel, in_taller, product.pixels);
  }
}

}  // namespace EI_NAMESPACE
