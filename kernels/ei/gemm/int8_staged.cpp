#include "ei/gemm/int8_staged.h"

#include "ei/gemm/writer.h"
#include "ei/simd/integers.h"

namespace EI_NAMESPACE {
namespace {

// Makes floats of a panel's weights.
template <int Vectors>
class Dequantiser {
 public:
  Dequantiser(const Gemm& gemm, const Panel& panel)
      : bits_(IntVec{} + (kWholeBits | (gemm.weights.is_signed ? 0x80 : 0))) {
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Index channel = panel.first_channel + v * kLanes;
      zeros_[v] = (Vec)(load_as<IntVec>(gemm.epilogue->weight_zeros + channel) + kWholeBits);
      scales_[v] = load(gemm.epilogue->scales + channel);
    }
  }

  // Vector `v` of the weights that meet one input.
  EI_INLINE Vec operator()(const Byte* weights, int v) const {
    return ((Vec)(widen(weights + v * kLanes) ^ bits_) - zeros_[v]) * scales_[v];
  }

 private:
  IntVec bits_;
  Vec zeros_[Vectors], scales_[Vectors];
};

template <int Vectors>
void dequantise(const Gemm& gemm, const Panel& panel, float* to) {
  if constexpr (Vectors > 1) {
    if (panel.vectors < Vectors) return dequantise<Vectors - 1>(gemm, panel, to);
  }
  const Dequantiser<Vectors> real(gemm, panel);
  const Byte* from = static_cast<const Byte*>(panel.weights);
  for (Index left = gemm.total_depth(); left > 0; --left, from += Vectors * kLanes) {
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v, to += kLanes) store(to, real(from, v));
  }
}

template <int Vectors>
void multiply_row(const Gemm& gemm, const Panel& panel) {
  if constexpr (Vectors > 1) {
    if (panel.vectors < Vectors) return multiply_row<Vectors - 1>(gemm, panel);
  }
  constexpr int kWidth = Vectors * kLanes;
  const Dequantiser<Vectors> real(gemm, panel);
  const float* const bias = static_cast<const float*>(gemm.epilogue->bias) + panel.first_channel;
  Vec sums[Vectors];
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) sums[v] = load(bias + v * kLanes);
  const Byte* weights = static_cast<const Byte*>(panel.weights);
  auto ahead = reinterpret_cast<std::uintptr_t>(weights) + gemm.prefetch_bytes;
  for (Index run = 0; run < gemm.runs; ++run) {
    const float* input = static_cast<const float*>(gemm.inputs[run]) + gemm.input_offset;
    for (Index left = gemm.run_depth(run); left > 0; --left, weights += kWidth, ahead += kWidth) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead));
      const Vec x = splat(*input++);
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[v] = fma(real(weights, v), x, sums[v]);
    }
  }
  float spilled[kWidth];
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) store(spilled + v * kLanes, sums[v]);
  write_spilled(*gemm.epilogue, panel.output, 0, 1, spilled);
}

}  // namespace

void dequantise_panel(const Gemm& gemm, const Panel& panel, float* to) {
  dequantise<kFloatTile.vectors>(gemm, panel, to);
}

void multiply_row_by_bytes(const Gemm& gemm, Panel& panel, int, int) {
  multiply_row<kFloatTile.vectors>(gemm, panel);
}

}  // namespace EI_NAMESPACE
