#include "ei/half/widened.h"

#include "ei/conv/tiles.h"
#include "ei/simd/half.h"

namespace EI_NAMESPACE {
namespace {

struct Tiles {
  template <int Pixels, int Vectors>
  static constexpr TileKernel kKernel = multiply_tiles<Pixels, Vectors, Half>;
};

struct Format : FloatFormat {
  using Weight = Half;
  static constexpr int prefetch_lines(int vectors) {
    return prefetches<Half>(kDepthStep, vectors * kLanes);
  }
  static TileKernel kernel(int pixels, int vectors) { return tile_kernel<Tiles>(pixels, vectors); }
};

}  // namespace

WidenedPanels::WidenedPanels() {
  value_bytes = sizeof(Half);
  multiply = [](const Product& product) { multiply_panels<Format>(product); };
}

}  // namespace EI_NAMESPACE
