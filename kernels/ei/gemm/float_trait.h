// The trait of the microkernels that sum in fp32, from weights that are floats or halves.
#pragma once

#include "ei/gemm/float_output.h"
#include "ei/gemm/fp32.h"
#include "ei/gemm/tiles.h"
#include "ei/simd/sum.h"

namespace EI_NAMESPACE {

// For a microkernel's Steps: inputs and sums are of type T.
template <class T, class StoredWeight>
struct FloatArithmetic {
  using Operand = T;
  using Weight = StoredWeight;
  using Sum = SumFor<T>;
  static constexpr int kChannels = kLanesOf<T>, kGroup = 1, kDepthUnit = 1;
  static constexpr int kDepthStep = 16 / sizeof(T);

  static EI_INLINE VectorFor<T> load_weights(const Weight* from) {
    if constexpr (std::is_same_v<Weight, T>) {
      return load(from);
    } else {
      return load_widened(from);
    }
  }

  template <int Vectors>
  static EI_INLINE void add_row(Sum (&sums)[Vectors], const T* input,
                                const VectorFor<T> (&weights)[Vectors]) {
    add_products(sums, input, weights);
  }
};

template <class Weight, class Arithmetic = FloatArithmetic<float, Weight>>
using Fp32Steps =
    std::conditional_t<kCompensated, BroadcastSteps<Arithmetic>, FloatSteps<Arithmetic>>;

// The bias is floats. Weights that are halves have scales, which restore each channel's size.
template <class Weight>
class Fp32Trait : public Fp32Steps<Weight>, public FloatOutput<float> {
  static constexpr bool kScaled = std::is_same_v<Weight, Half>;

 public:
  static constexpr TileShape kTile = kFloatTile;
  static constexpr bool kFlushes = false;

  Fp32Trait(const Gemm& gemm, const Panel& panel)
      : FloatOutput(gemm, panel),
        bias_(bias_of(gemm, panel)),
        scales_(kScaled ? gemm.epilogue->scales + panel.first_channel : nullptr) {}

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void start(SumFor<float> (&sums)[Rows][Vectors], Index row) const {
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vec bias = kScaled ? Vec{} : load(bias_ + v * kLanes);
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) sums[r][v] = bias;
    }
    prefetch_residuals<Plain, Rows, Vectors * kLanes>(row);
  }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void write(SumFor<float> (&sums)[Rows][Vectors], Index row, float*) const {
    Vec values[Rows][Vectors];
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vec scale = kScaled ? load(scales_ + v * kLanes) : Vec{};
      const Vec bias = kScaled ? load(bias_ + v * kLanes) : Vec{};
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Vec sum = sums[r][v];
        values[r][v] = kScaled ? fma(sum, scale, bias) : sum;
      }
    }
    write_values<Plain>(values, row);
  }

 private:
  const float *const bias_, *const scales_;
};

}  // namespace EI_NAMESPACE
