// Every partial tile, each remainder of the depth, and each epilogue.
#include "ei/conv/product.h"

#include <algorithm>
#include <vector>

#include "harness.h"

using namespace EI_NAMESPACE;

namespace {

void check(int pixels, int channels, int variant) {
  const bool guard_end = variant % 3 != 0, has_residual = variant & 1, clamps = variant & 2;
  const int runs = 1 + variant % 3, depth = 1 + variant % 11, last_depth = 1 + variant % 7;
  const int total = (runs - 1) * depth + last_depth;
  const Index padded = round_up(channels, kLanes);
  Guarded<float> inputs(pixels * total, guard_end), weights(padded * total, guard_end);
  Guarded<float> bias(padded, guard_end), residual(pixels * channels, guard_end);
  Guarded<float> outputs(pixels * channels, guard_end);
  for (const auto* values : {&inputs, &weights, &bias, &residual}) fill_with_integers(*values);

  std::vector<const float*> input_rows, residual_rows;
  std::vector<float*> output_rows;
  for (int p = 0; p < pixels; ++p) {
    for (int run = 0; run < runs; ++run) input_rows.push_back(&inputs[p * total + run * depth]);
    residual_rows.push_back(&residual[p * channels]);
    output_rows.push_back(&outputs[p * channels]);
  }
  Product product;
  product.pixels = pixels;
  product.channels = channels;
  product.inputs = input_rows.data();
  product.runs = runs;
  product.depth = depth;
  product.last_depth = last_depth;
  product.weights = weights.data;
  product.prefetch_bytes = variant % 2 * 512;
  product.bias = bias.data;
  product.outputs = output_rows.data();
  product.residuals = has_residual ? residual_rows.data() : nullptr;
  product.clamps = clamps;
  product.low = -20;
  product.high = 30;
  multiply(product);

  for (int p = 0; p < pixels; ++p) {
    for (int c = 0; c < channels; ++c) {
      const int first = c / kTileChannels * kTileChannels;
      const Index width = std::min<Index>(kTileChannels, padded - first);
      float sum = bias[c] + (has_residual ? residual[p * channels + c] : 0);
      for (int k = 0; k < total; ++k) {
        sum += inputs[p * total + k] * weights[first * total + k * width + c - first];
      }
      if (clamps) sum = std::clamp(sum, -20.0f, 30.0f);
      EXPECT(outputs[p * channels + c] == sum, "%dx%d, variant %d, at %d, %d: %g, not %g\n", pixels,
             channels, variant, p, c, outputs[p * channels + c], sum);
    }
  }
}

}  // namespace

int test_product() {
  static_assert(tile_pixels(1) <= 8, "two of the tallest tiles, and one pixel more");
  int cases = 0;
  for (int pixels = 1; pixels <= 17; ++pixels) {
    for (int channels = 1; channels <= 2 * kTileChannels + 1; ++channels) {
      for (int epilogue = 0; epilogue < 4; ++epilogue) check(pixels, channels, cases++);
    }
  }
  return cases;
}
