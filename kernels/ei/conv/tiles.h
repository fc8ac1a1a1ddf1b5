// The register tile in fp32 arithmetic, for any Weight of which load() gives a Vec.
#pragma once

#include <type_traits>

#include "ei/conv/panels.h"
#include "ei/conv/sum.h"

namespace EI_NAMESPACE {

// Input values per turn of the inner loop: on NEON, one vector's worth.
constexpr int kDepthStep = FloatFormat::kDepthStep;

template <int Pixels, int Vectors, class Weight>
EI_INLINE void add_one(Sum (&sums)[Pixels][Vectors], const float* const (&rows)[Pixels], Index at,
                       const Weight* weights) {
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
template <int Lane, int Pixels, int Vectors, class Weight>
EI_INLINE void add_lane(Sum (&sums)[Pixels][Vectors], const Vec (&inputs)[Pixels],
                        const Weight* weights) {
  EI_UNROLL
  for (int v = 0; v < Vectors; v += 2) {
    const Weight* from = weights + (Lane * Vectors + v) * kLanes;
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
template <int Pixels, int Vectors, class Weight>
EI_INLINE void add_step(Sum (&sums)[Pixels][Vectors], const float* (&rows)[Pixels], Index&,
                        const Weight* weights) {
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
template <int Pixels, int Vectors, class Weight>
EI_INLINE void add_step(Sum (&sums)[Pixels][Vectors], const float* (&rows)[Pixels], Index& at,
                        const Weight* weights) {
  EI_UNROLL
  for (int k = 0; k < kDepthStep; ++k) add_one(sums, rows, at + k, weights + k * Vectors * kLanes);
  at += kDepthStep;
}
#endif

template <int Pixels, int Vectors>
EI_INLINE void scale_tile(const Panel& panel, Sum (&sums)[Pixels][Vectors]) {
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const Vec scale = load(panel.scales + v * kLanes);
    const Vec bias = panel.bias ? load(panel.bias + v * kLanes) : Vec{};
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) sums[p][v].value = fma(sums[p][v].value, scale, bias);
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

// multiply_tiles() for the commonest case: one run of whole steps, whole vectors and no residual.
// What it leaves out is a third of the instructions where sums are short.
template <int Pixels, int Vectors>
EI_NOINLINE void multiply_plain_tiles(const Product& product, Panel& panel, int first, int end) {
  std::uintptr_t prefetch = panel.prefetch;
  const std::uintptr_t prefetch_step = panel.prefetch_step;
  const auto* const weights_start = static_cast<const float*>(panel.weights);
  const float* const weights_end = weights_start + product.total_depth() * Vectors * kLanes;
  alignas(Vec) static constexpr float kNoBias[Vectors * kLanes] = {};
  const float* const bias = panel.bias ? panel.bias : kNoBias;
  const Index input_offset = product.input_offset, output_offset = panel.output_offset;
  const float* const* inputs = product.inputs + first;
  float* const* outputs = product.outputs + first;
  for (float* const* const last = product.outputs + end; outputs != last; outputs += Pixels) {
    Sum sums[Pixels][Vectors];
    const float* rows[Pixels];
    EI_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      rows[p] = *inputs++ + input_offset;
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[p][v].start(load(bias + v * kLanes));
    }
    const float* weights = weights_start;
    Index at = 0;
    do {
      prefetch_next<prefetches<float>(kDepthStep, Vectors * kLanes)>(prefetch, prefetch_step);
      add_step(sums, rows, at, weights);
      weights += kDepthStep * Vectors * kLanes;
    } while (weights != weights_end);
    const auto write = [&](auto finish) __attribute__((always_inline)) {
      EI_UNROLL
      for (int p = 0; p < Pixels; ++p) {
        float* output = outputs[p] + output_offset;
        EI_UNROLL
        for (int v = 0; v < Vectors; ++v) store(output + v * kLanes, finish(sums[p][v].value));
      }
    };
    if (product.clamps) {
      const Vec low = splat(product.low), high = splat(product.high);
      write([=](Vec sum) { return clamp(sum, low, high); });
    } else {
      write([](Vec sum) { return sum; });
    }
  }
  panel.prefetch = prefetch;
}

template <int Pixels, int Vectors, class Weight>
EI_NOINLINE void multiply_tiles(const Product& product, Panel& panel, int first, int end) {
  constexpr bool kScaled = !std::is_same_v<Weight, float>;
  if constexpr (!kScaled && !kCompensated && Pixels == tile_pixels(Vectors)) {
    const Index depth = product.total_depth();
    if (product.runs == 1 && depth > 0 && depth % kDepthStep == 0 && !product.residuals &&
        panel.channels == Vectors * kLanes) {
      return multiply_plain_tiles<Pixels, Vectors>(product, panel, first, end);
    }
  }
  std::uintptr_t prefetch = panel.prefetch;
  const std::uintptr_t prefetch_step = panel.prefetch_step;
  for (Index pixel = first; pixel < end; pixel += Pixels) {
    Sum sums[Pixels][Vectors];
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vec bias = !kScaled && panel.bias ? load(panel.bias + v * kLanes) : Vec{};
      EI_UNROLL
      for (int p = 0; p < Pixels; ++p) sums[p][v].start(bias);
    }
    prefetch_residuals<Pixels, Vectors * kLanes>(product, panel, pixel);

    const auto* weights = static_cast<const Weight*>(panel.weights);
    const Index runs = product.runs;
    const float* const* inputs = product.inputs + pixel * runs;
    Index left = runs;
    do {
      const float* rows[Pixels];
      EI_UNROLL
      for (int p = 0; p < Pixels; ++p) rows[p] = inputs[p * runs] + product.input_offset;
      const Index depth = left == 1 && product.last_depth >= 0 ? product.last_depth : product.depth;
      const Weight* const steps_end = weights + (depth & -kDepthStep) * Vectors * kLanes;
      Index at = 0;  // The next input is rows[p][at].
      for (; weights != steps_end; weights += kDepthStep * Vectors * kLanes) {
        prefetch_next<prefetches<Weight>(kDepthStep, Vectors * kLanes)>(prefetch, prefetch_step);
        add_step(sums, rows, at, weights);
      }
      for (Index rest = depth & (kDepthStep - 1); rest > 0; --rest, weights += Vectors * kLanes) {
        add_one(sums, rows, at++, weights);
      }
      ++inputs;
    } while (--left > 0);
    if constexpr (kScaled) scale_tile(panel, sums);
    store_tile(product, panel, pixel, sums);
  }
  panel.prefetch = prefetch;
}

}  // namespace EI_NAMESPACE
