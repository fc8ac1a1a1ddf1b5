#include "ei/gemm/fp16_staged.h"

namespace EI_NAMESPACE {
namespace {

template <int Vectors>
void widen(const Half* from, const float* scales, Index depth, int vectors, float* to) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return widen<Vectors - 1>(from, scales, depth, vectors, to);
  }
  Vec scale[Vectors];
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) scale[v] = load(scales + v * kLanes);
  for (Index k = 0; k < depth; ++k, from += Vectors * kLanes, to += Vectors * kLanes) {
    Vec values[Vectors];
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) values[v] = load_widened(from + v * kLanes) * scale[v];
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) store(to + v * kLanes, values[v]);
  }
}

}  // namespace

void widen_panel(const Gemm& gemm, const Panel& panel, float* to) {
  widen<kFloatTile.vectors>(static_cast<const Half*>(panel.weights),
                            gemm.epilogue->scales + panel.first_channel, gemm.total_depth(),
                            panel.vectors, to);
}

}  // namespace EI_NAMESPACE
