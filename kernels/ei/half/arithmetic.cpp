// The kernel library is also built whole, for any CPU.
#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC) && !defined(EI_ISA_PORTABLE)

#include "ei/half/arithmetic.h"

#include "ei/conv/panels.h"
#include "ei/simd/neon_half.h"

namespace EI_NAMESPACE {
namespace {

// How many products are summed in halves, which leaves an error of about a thousandth. A network's
// short sums come first, where every later layer amplifies their error, so they get more care.
constexpr Index stretch_for(Index depth) { return depth <= 128 ? 32 : 64; }

alignas(Vec) constexpr float kNoBias[kTileVectors * kHalfLanes] = {};

Half* staging(const Product& product) {
  return reinterpret_cast<Half*>(product.scratch + product.weights.staging_offset);
}

// Keeps a pointer in a register of its own. Otherwise compilers index it, and then can neither
// pair its loads and stores nor let them advance it.
template <class T>
EI_INLINE T* opaque(T* pointer) {
  __asm__("" : "+r"(pointer));
  return pointer;
}

EI_INLINE void narrow_vector(const float* from, Half* to) {
  const VecPair floats = load_pair(from);
  const HalfVec halves = narrow(floats.low, floats.high);
  std::memcpy(to, &halves, sizeof halves);
}

EI_INLINE void narrow_run(const float* from, Index count, Half* to) {
  if (count < kHalfLanes) {
    for (Index at = 0; at < count; ++at) {
      const HalfVec halves = narrow(splat(from[at]), Vec{});
      std::memcpy(to + at, &halves, sizeof(Half));
    }
    return;
  }
  // The last vector overlaps its neighbour rather than being partial.
  const float* const last = from + count - kHalfLanes;
  narrow_vector(last, to + count - kHalfLanes);
  for (; last - from > kHalfLanes; from += 2 * kHalfLanes, to += 2 * kHalfLanes) {
    narrow_vector(from, to);
    narrow_vector(from + kHalfLanes, to + kHalfLanes);
  }
  if (from < last) narrow_vector(from, to);
}

// Joins each pixel's runs into one, which every panel then reads.
void narrow_inputs(const Product& product) {
  const Index pitch = round_up(product.total_depth(), kHalfLanes), offset = product.input_offset;
  const Index runs = product.runs, pixels = product.pixels;
  for (Index run = 0; run < runs; ++run) {
    const Index count =
        run == runs - 1 && product.last_depth >= 0 ? product.last_depth : product.depth;
    const float* const* inputs = product.inputs + run;
    Half* to = staging(product) + run * product.depth;
    for (Index pixel = 0; pixel < pixels; ++pixel, inputs += runs, to += pitch) {
      narrow_run(*inputs + offset, count, to);
    }
  }
}

template <int Lane, int Pixels, int Vectors>
EI_INLINE void add_lane(HalfVec (&sums)[Pixels][Vectors], const HalfVec (&inputs)[Pixels],
                        const Half* weights) {
  EI_UNROLL
  for (int v = 0; v < Vectors; v += 2) {
    const Half* from = weights + (Lane * Vectors + v) * kHalfLanes;
    const bool paired = v + 1 < Vectors;
    const HalfVec first = load_halves(from),
                  second = paired ? load_halves(from + kHalfLanes) : first;
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) add_product_by_lane<Lane>(sums[p][v], first, inputs[p]);
    if (!paired) break;
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      add_product_by_lane<Lane>(sums[p][(v + 1) % Vectors], second, inputs[p]);
    }
  }
}

template <int Pixels, int Vectors, int... Lane>
EI_INLINE void add_step(HalfVec (&sums)[Pixels][Vectors], const Half* (&rows)[Pixels],
                        const Half* weights, std::integer_sequence<int, Lane...>) {
  HalfVec inputs[Pixels];
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p) {
    inputs[p] = load_halves(rows[p]);
    rows[p] = opaque(rows[p] + sizeof...(Lane));
  }
  (add_lane<Lane>(sums, inputs, weights), ...);
}

template <int Pixels, int Vectors>
EI_INLINE void add_one(HalfVec (&sums)[Pixels][Vectors], const Half* (&rows)[Pixels],
                       const Half* weights) {
  HalfVec inputs[Pixels];
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p) inputs[p] = splat(*rows[p]++);
  add_lane<0>(sums, inputs, weights);
}

// A tile's sums in fp32 so far. Until the first flush, every pixel's are the bias.
struct Totals {
  const float* data;
  Index pixel_pitch;
};

EI_INLINE void add_widened(HalfVec sum, const float* scales, const float* totals, Vec* to) {
  const VecPair scale = load_pair(scales), total = load_pair(totals);
  to[0] = fma(widen_low(sum), scale.low, total.low);
  to[1] = fma(widen_high(sum), scale.high, total.high);
}

template <int Pixels, int Vectors>
EI_INLINE void flush(HalfVec (&sums)[Pixels][Vectors], const float* scales, Totals& totals,
                     float* to) {
  constexpr int kWidth = Vectors * kHalfLanes;
  const float* from[Pixels];
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p) from[p] = opaque(totals.data + p * totals.pixel_pitch);
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const int at = v * kHalfLanes;
    const VecPair scale = load_pair(scales + at);
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      const VecPair total = load_pair(from[p] + at);
      const Vec first = fma(widen_low(sums[p][v]), scale.low, total.low);
      const Vec second = fma(widen_high(sums[p][v]), scale.high, total.high);
      store(to + p * kWidth + at, first);
      store(to + p * kWidth + at + kLanes, second);
      sums[p][v] = zero_if_finite(sums[p][v]);
    }
  }
  totals = {to, kWidth};
}

// A pixel at a time, since the widened tile would take every register twice.
template <int Pixels, int Vectors>
EI_INLINE void store_tile(const Product& product, const Panel& panel, Index pixel,
                          HalfVec (&sums)[Pixels][Vectors], Totals totals, bool has_high) {
  const float* const scales = panel.scales;
  const float* const* const residuals = product.residuals;
  float* const* const outputs = product.outputs + pixel;
  const Index offset = panel.output_offset;
  const bool clamps = product.clamps;
  const Vec low = splat(product.low), high = splat(product.high);
  EI_UNROLL
  for (int p = 0; p < Pixels; ++p) {
    Vec values[2 * Vectors];
    const float* from = opaque(totals.data + p * totals.pixel_pitch);
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      add_widened(sums[p][v], scales + v * kHalfLanes, from + v * kHalfLanes, values + 2 * v);
    }
    if (residuals) {
      const float* residual = opaque(residuals[pixel + p] + offset);
      EI_UNROLL
      for (int i = 0; i < 2 * Vectors; ++i) values[i] += load(residual + i * kLanes);
    }
    if (clamps) {
      EI_UNROLL
      for (Vec& value : values) value = at_least(value, low);
      if (has_high) {
        EI_UNROLL
        for (Vec& value : values) value = at_most(value, high);
      }
    }
    float* output = opaque(outputs[p] + offset);
    EI_UNROLL
    for (int i = 0; i < 2 * Vectors; ++i) store(output + i * kLanes, values[i]);
  }
}

template <int Pixels, int Vectors>
EI_NOINLINE void multiply_halves(const Product& product, Panel& panel, int first, int end) {
  constexpr int kWidth = Vectors * kHalfLanes;
  const Index depth = product.total_depth(), pitch = round_up(depth, kHalfLanes);
  const Index stretch = stretch_for(depth);
  const bool partial = panel.channels != kWidth, has_high = product.high < __builtin_inff();
  std::uintptr_t prefetch = panel.prefetch;
  const std::uintptr_t prefetch_step = panel.prefetch_step;
  alignas(Vec) float flushed[Pixels * kWidth];
  for (Index pixel = first; pixel < end; pixel += Pixels) {
    HalfVec sums[Pixels][Vectors];
    const Half* rows[Pixels];
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      rows[p] = staging(product) + (pixel + p) * pitch;
      EI_UNROLL
      for (HalfVec& sum : sums[p]) sum = HalfVec{};
    }
    prefetch_residuals<Pixels, kWidth>(product, panel, pixel);

    Totals totals{panel.bias ? panel.bias : kNoBias, 0};
    const auto* weights = static_cast<const Half*>(panel.weights);
    Index left = depth;
    do {
      const Index count = left < stretch ? left : stretch;
      left -= count;
      const Half* const steps_end = weights + (count & -kHalfLanes) * kWidth;
      for (; weights != steps_end; weights += kHalfLanes * kWidth) {
        prefetch_next<prefetches<Half>(kHalfLanes, kWidth)>(prefetch, prefetch_step);
        add_step(sums, rows, weights, std::make_integer_sequence<int, kHalfLanes>{});
      }
      if (left == 0) {
        for (Index rest = count & (kHalfLanes - 1); rest > 0; --rest, weights += kWidth) {
          add_one(sums, rows, weights);
        }
        EI_UNROLL
        for (int i = 0; i < Pixels * Vectors; ++i) {
          HalfVec& sum = sums[i / Vectors][i % Vectors];
          sum = infinity_to_nan(sum);
        }
        if (!partial) break;
      }
      flush(sums, panel.scales, totals, flushed);
    } while (left > 0);

    if (!partial) {
      store_tile(product, panel, pixel, sums, totals, has_high);
      continue;
    }
    for (int p = 0; p < Pixels; ++p)
      store_partial(product, panel, pixel + p, 1, flushed + p * kWidth);
  }
  panel.prefetch = prefetch;
}

struct Tiles {
  template <int Pixels, int Vectors>
  static constexpr TileKernel kKernel = multiply_halves<Pixels, Vectors>;
};

struct Format : FloatFormat {
  using Weight = Half;
  static constexpr int kVectorLanes = kHalfLanes;
  static constexpr int kDepthStep = kHalfLanes;
  static constexpr int prefetch_lines(int vectors) {
    return prefetches<Half>(kHalfLanes, vectors * kHalfLanes);
  }
  static TileKernel kernel(int pixels, int vectors) { return tile_kernel<Tiles>(pixels, vectors); }
};

}  // namespace

HalfPanels::HalfPanels() {
  value_bytes = sizeof(Half);
  lanes = kHalfLanes;
  multiply = [](const Product& product) {
    narrow_inputs(product);
    multiply_panels<Format>(product);
  };
}

}  // namespace EI_NAMESPACE

#endif
