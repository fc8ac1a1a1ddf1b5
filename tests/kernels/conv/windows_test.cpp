// The sliding-window kernels against the definition, at the edges of images and of vectors.
#include <algorithm>
#include <cmath>

#include "ei/conv/depthwise.h"
#include "ei/conv/direct.h"
#include "ei/conv/max_pool.h"
#include "ei/conv/stem.h"
#include "ei/conv/winograd.h"
#include "ei/gemm/fp32.h"
#include "harness.h"

using namespace EI_NAMESPACE;

namespace {

constexpr int kPanelChannels = kFloatTile.vectors * kLanes;

PackedWeights packed(const Guarded<float>& weights) {
  return {&kFp32, kFloatTile.vectors, weights.data};
}

// With exactly the scratch that the kernel asks for.
template <class Op>
void run_guarded(const Op& op, bool guard_end) {
  const Guarded<std::byte> scratch(scratch_bytes(op), guard_end && scratch_bytes(op) % 8 == 0);
  run(Workers{nullptr, 1, scratch.data, 0}, op);
}

struct Case {
  Case(int height, int width, int channel_count, WindowAxis axis, bool at_end)
      : window{axis, axis},
        channels(channel_count),
        guard_end(at_end),
        rows((height + 2 * axis.pad - axis.span()) / axis.stride + 1),
        columns((width + 2 * axis.pad - axis.span()) / axis.stride + 1),
        inputs(height * width * channels, guard_end),
        outputs(rows * columns * channels, guard_end),
        zeros(channels, guard_end),
        bias(round_up(channels, kLanes), guard_end),
        input{inputs.data, 1, height, width, channels, 0, width * channels, channels, height},
        output{outputs.data, 1, rows, columns, channels, 0, columns * channels, channels, rows} {
    fill_with_integers(inputs);
    fill_with_integers(bias);
  }

  template <class Op>
  Op make() const {
    Op op;
    op.input = input;
    op.output = output;
    op.window = window;
    return op;
  }

  // fold(so_far, input pixel, tap, channel) over the taps inside the image.
  template <class Start, class Fold>
  void expect(const char* kernel, float tolerance, Start start, Fold fold) const {
    const int size = window.x.kernel, dilation = window.x.dilation;
    for (int at = 0; at < outputs.size; ++at) {
      const int channel = at % channels, pixel = at / channels;
      float value = start(channel);
      for (int tap = 0; tap < size * size; ++tap) {
        const int y = window.y.first(pixel / columns) + tap / size * dilation;
        const int x = window.x.first(pixel % columns) + tap % size * dilation;
        if (y < 0 || x < 0 || y >= input.height || x >= input.width) continue;
        value = fold(value, &inputs[(y * input.width + x) * channels], tap, channel);
      }
      EXPECT(std::abs(outputs[at] - value) <= tolerance,
             "%s %dx%dx%d, kernel %d, stride %d, pad %d, at %d: %g, not %g\n", kernel, input.height,
             input.width, channels, size, window.x.stride, window.x.pad, at, outputs[at], value);
    }
  }

  Window window;
  int channels;
  bool guard_end;
  int rows, columns;
  Guarded<float> inputs, outputs, zeros, bias;
  Image<const float> input;
  Image<float> output;
};

// One of a GEMM's matrices, from weight(depth, channel).
template <class Weight>
void pack(float* to, int depth, int channels, Weight weight) {
  const Index padded = round_up(channels, kLanes);
  for (int first = 0; first < padded; first += kPanelChannels) {
    for (int k = 0; k < depth; ++k) {
      for (int c = first; c < std::min<Index>(first + kPanelChannels, padded); ++c) {
        *to++ = c < channels ? weight(k, c) : 0;
      }
    }
  }
}

float weight_of(int tap, int input, int output) {
  return (tap * 7 + input * 3 + output * 5) % 5 - 2;
}

void expect_convolution(const Case& c, const char* kernel, float tolerance) {
  c.expect(
      kernel, tolerance, [&](int channel) { return c.bias[channel]; },
      [&](float sum, const float* pixel, int tap, int channel) {
        for (int i = 0; i < c.channels; ++i) sum += pixel[i] * weight_of(tap, i, channel);
        return sum;
      });
}

void check_direct(const Case& c, bool copies) {
  const WindowAxis axis = c.window.x;
  const int depth = axis.kernel * axis.kernel * c.channels;
  Guarded<float> weights(depth * round_up(c.channels, kLanes), c.guard_end);
  pack(weights.data, depth, c.channels,
       [&](int k, int channel) { return weight_of(k / c.channels, k % c.channels, channel); });
  auto op = c.make<DirectConv>();
  op.copies_input = copies;
  op.weights = packed(weights);
  op.epilogue.bias = c.bias.data;
  op.padding = c.zeros.data;
  op.block_pixels = kFloatTile.rows;
  run_guarded(op, c.guard_end);
  expect_convolution(c, copies ? "direct with a copy" : "direct", 0);
}

void check_winograd(const Case& c, int tile_height, int tile_width) {
  // Each row is 1, p and p squared over the product of p's distances to the other points.
  const double r = std::sqrt(2.0);
  const double of_two[][3] = {{-1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}};
  const double of_four[][3] = {{1, 0, 0},
                               {1 / 6., r / 6, 1 / 3.},
                               {1 / 6., -r / 6, 1 / 3.},
                               {-2 / 3., -r / 3, -1 / 3.},
                               {-2 / 3., r / 3, -1 / 3.},
                               {0, 0, 1}};
  const int across = tile_width + 2, positions = (tile_height + 2) * across;
  const Index matrix = c.channels * round_up(c.channels, kLanes);
  Guarded<float> weights(positions * matrix, c.guard_end);
  for (int at = 0; at < positions; ++at) {
    const double* down = tile_height == 2 ? of_two[at / across] : of_four[at / across];
    const double* along = tile_width == 2 ? of_two[at % across] : of_four[at % across];
    pack(&weights[at * matrix], c.channels, c.channels, [&](int k, int channel) {
      double sum = 0;
      for (int tap = 0; tap < 9; ++tap) {
        sum += down[tap / 3] * along[tap % 3] * weight_of(tap, k, channel);
      }
      return static_cast<float>(sum);
    });
  }
  auto op = c.make<WinogradConv<float>>();
  op.tile_height = tile_height;
  op.tile_width = tile_width;
  op.weights = packed(weights);
  op.epilogue.bias = c.bias.data;
  op.padding = c.zeros.data;
  op.block_tiles = 3;
  op.tile_pitch = c.channels;
  op.plane_pitch = 3 * c.channels;
  run_guarded(op, c.guard_end);
  // The transforms hold irrational numbers, but a wrong index is wrong by a whole one.
  expect_convolution(c, "Winograd", 0.01f);
}

// All weights but the middle row's are zero. That is the second odd row, so a point's weight is
// the point over the product of its distances to the others.
void check_stem(const Case& c) {
  const double r = std::sqrt(2.0), scales[] = {0, r / 6, -r / 6, -r / 3, r / 3};
  const int depth = 7 * c.channels;
  const Index matrix = depth * round_up(c.channels, kLanes);
  Guarded<float> weights(11 * matrix, c.guard_end);
  for (int point = 0; point < 5; ++point) {
    pack(&weights[2 * point * matrix], 2 * depth, c.channels, [&](int k, int channel) {
      const double weight = weight_of(21 + (k - depth) / c.channels, k % c.channels, channel);
      return k < depth ? 0.0f : static_cast<float>(scales[point] * weight);
    });
  }
  auto op = c.make<StemConv>();
  op.weights = packed(weights);
  op.epilogue.bias = c.bias.data;
  op.block_pixels = 3;
  run_guarded(op, c.guard_end);
  c.expect(
      "stem", 0.01f, [&](int channel) { return c.bias[channel]; },
      [&](float sum, const float* pixel, int tap, int channel) {
        for (int i = 0; i < c.channels && tap / 7 == 3; ++i)
          sum += pixel[i] * weight_of(tap, i, channel);
        return sum;
      });
}

void check_depthwise(const Case& c) {
  const int taps = c.window.x.kernel * c.window.x.kernel;
  Guarded<float> weights((taps + 1) * round_up(c.channels, kLanes), c.guard_end);
  float* to = weights.data;
  for (int vector = 0; vector < c.channels; vector += kLanes) {
    const int first = std::max(0, std::min(vector, c.channels - kLanes));
    for (int tap = -1; tap < taps; ++tap) {
      for (int i = first; i < first + kLanes; ++i)
        *to++ = tap < 0 ? c.bias[i] : weight_of(tap, i, 0);
    }
  }
  auto op = c.make<DepthwiseConv<float>>();
  op.weights = weights.data;
  op.padding = c.zeros.data;
  run(Workers{}, op);
  c.expect(
      "depthwise", 0, [&](int channel) { return c.bias[channel]; },
      [](float sum, const float* pixel, int tap, int channel) {
        return sum + pixel[channel] * weight_of(tap, channel, 0);
      });
}

void check_max_pool(const Case& c) {
  run(Workers{}, c.make<MaxPool2d<float>>());
  c.expect(
      "max pool", 0, [](int) { return -100.0f; },
      [](float best, const float* pixel, int, int channel) {
        return std::max(best, pixel[channel]);
      });
}

}  // namespace

int test_windows() {
  const WindowAxis axiss[] = {{1, 1, 1, 0}, {2, 2, 1, 0}, {3, 1, 1, 0}, {3, 1, 1, 1}, {3, 1, 1, 2},
                              {3, 2, 1, 0}, {3, 2, 1, 1}, {3, 1, 2, 2}, {5, 1, 1, 2}, {5, 2, 1, 2},
                              {7, 1, 1, 3}, {7, 2, 1, 3}, {3, 3, 1, 1}};
  int cases = 0;
  for (const WindowAxis& axis : axiss) {
    for (const int channels : {1, 3, kLanes, kLanes + 1, 4 * kLanes + 3}) {
      for (int width = 1; width <= 9; ++width) {
        const int height = 1 + (width * 3 + channels) % 6;
        if (std::min(height, width) + 2 * axis.pad < axis.span()) continue;
        const Case c(height, width, channels, axis, cases++ % 2 == 0);
        check_depthwise(c);
        check_max_pool(c);
        if (channels > kLanes + 1) continue;
        check_direct(c, false);
        if (channels < kLanes && axis.dilation == 1) check_direct(c, true);
        if (channels >= kLanes && axis.kernel == 7 && axis.stride == 2) check_stem(c);
        if (channels < kLanes || axis.span() != 3 || axis.stride != 1) continue;
        check_winograd(c, 2, 2);
        check_winograd(c, 2, 4);
        check_winograd(c, 4, 4);
      }
    }
  }
  return cases;
}
