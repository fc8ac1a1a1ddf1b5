#include "ei/half/staged.h"

#include "ei/conv/panels.h"
#include "ei/simd/half.h"

namespace EI_NAMESPACE {
namespace {

EI_INLINE void widen(const Panel& panel, Index depth, int vectors, float* to) {
  Vec scales[kTileVectors] = {};
  for (int v = 0; v < vectors; ++v) scales[v] = load(panel.scales + v * kLanes);
  const auto* from = static_cast<const Half*>(panel.weights);
  for (Index k = 0; k < depth; ++k, from += vectors * kLanes, to += vectors * kLanes) {
    Vec values[kTileVectors] = {};
    EI_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      if (v < vectors) values[v] = load(from + v * kLanes) * scales[v];
    }
    EI_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      if (v < vectors) store(to + v * kLanes, values[v]);
    }
  }
}

struct Format : FloatFormat {
  using Weight = Half;

  static void prepare(const Product& product, Panel& panel) {
    auto* staged = reinterpret_cast<float*>(product.scratch + product.weights.staging_offset);
    const auto vectors = static_cast<int>(divide_up(panel.channels, kLanes));
    // The usual width is compiled on its own.
    if (vectors == kTileVectors) {
      widen(panel, product.total_depth(), kTileVectors, staged);
    } else {
      widen(panel, product.total_depth(), vectors, staged);
    }
    panel.weights = staged;
  }
};

}  // namespace

StagedPanels::StagedPanels() {
  value_bytes = sizeof(Half);
  multiply = [](const Product& product) { multiply_panels<Format>(product); };
}

}  // namespace EI_NAMESPACE
