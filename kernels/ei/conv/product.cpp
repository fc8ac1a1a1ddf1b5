#include "ei/conv/product.h"

#include "ei/conv/tiles.h"

namespace EI_NAMESPACE {
namespace {

struct Tiles {
  template <int Pixels, int Vectors>
  static constexpr TileKernel kKernel = multiply_tiles<Pixels, Vectors, float>;
};

}  // namespace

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

TileKernel FloatFormat::kernel(int pixels, int vectors) {
  return tile_kernel<Tiles>(pixels, vectors);
}

void multiply(const Product& product) {
  if (product.pixels == 0) return;
  if (product.weights.multiply) return product.weights.multiply(product);
  multiply_panels<FloatFormat>(product);
}

}  // namespace EI_NAMESPACE
