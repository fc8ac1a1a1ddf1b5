// Every partial tile and every short run of the integer kernels, between guard pages, against
// scalar sums. Prints how many cases ran.
#include <cmath>
#include <initializer_list>
#include <type_traits>

#include "../conv/harness.h"
#include "ei/integer/conv.h"
#include "ei/integer/depthwise.h"
#include "ei/integer/pointwise.h"
#include "ei/integer/pool.h"

using namespace EI_NAMESPACE;

namespace {

constexpr Byte kLevels[] = {100, 3, 250};
constexpr float kScale = 1.0f / 512;
int cases = 0;

template <class T>
void scramble(const Guarded<T>& values) {
  static unsigned state = 1;
  for (long i = 0; i < values.size; ++i) values[i] = static_cast<T>((state *= 69069u) >> 24);
}

Byte rounded(float steps) {
  return static_cast<Byte>(std::fmin(std::fmax(std::nearbyint(steps) + 100, 3), 250));
}

// A bias of 7 and one scale for every channel, for sums of operands as they are.
struct Numbers {
  Numbers(int channels, bool at_end)
      : bias(round_up(channels, kLanes), at_end),
        zeros(bias.size, at_end),
        scale(bias.size, at_end),
        offset(bias.size, at_end) {
    for (long i = 0; i < bias.size; ++i) bias[i] = 7, scale[i] = kScale;
  }
  Scaling scaling() const { return {bias.data, scale.data, offset.data, zeros.data, traits}; }

  Guarded<std::int32_t> bias, zeros;
  Guarded<float> scale, offset;
  Byte traits[2] = {0, 1};
};

// A row of `width` pixels, with a window of 1 by `kernel` that is padded at both ends.
struct Line {
  Line(int width, int channels, int outputs, bool at_end)
      : input(width * channels, at_end), output(width * outputs, at_end), numbers(outputs, at_end) {
    scramble(input);
    image = {input.data, 1, 1, width, channels, 0, 0, channels};
  }

  template <class Op>
  Op op(int kernel, int outputs) const {
    Op op;
    op.input = image;
    op.input_encoding = {false, kLevels};
    op.window.x = {kernel, 1, 1, kernel / 2};
    op.extent = {1, image.width, outputs};
    op.output.data = output.data;
    op.output.pixel_pitch = outputs;
    op.output.encoding = {false, kLevels};
    op.scaling = numbers.scaling();
    return op;
  }

  int at(int x, int channel) const {
    return x >= 0 && x < image.width ? input[x * image.channels + channel] : kLevels[0];
  }

  Guarded<Byte> input, output;
  Numbers numbers;
  InputBytes image;
};

Workers with(const Guarded<std::byte>& scratch) { return {nullptr, 1, scratch.data, 0}; }

void conv(int width, int channels, int outputs, int kernel, bool at_end) {
  const Line line(width, channels, outputs, at_end);
  const int depth = kernel * channels, padded = static_cast<int>(round_up(depth, kDepthUnit));
  const Guarded<std::int8_t> weights(padded * round_up(outputs, kLanes), at_end);
  scramble(weights);
  const auto weight = [&](int output, int k) -> std::int8_t& {
    const int first = output - output % kIntegerTileChannels;
    const Index wide = min(round_up(outputs - first, kLanes), kIntegerTileChannels);
    return weights[first * padded + (k / kGroup * wide + output - first) * kGroup + k % kGroup];
  };
  for (int output = 0; output < outputs; ++output) {
    for (int k = depth; k < padded; ++k) weight(output, k) = 0;
  }
  auto op = line.op<IntegerConv>(kernel, outputs);
  op.weights = weights.data;
  op.block_pixels = static_cast<int>(round_up(width, kIntegerTilePixels));
  op.block_pitch = padded;
  op.prefetch_bytes = 64;
  run(with(Guarded<std::byte>(width * padded * sizeof(Operand), at_end)), op);
  for (int i = 0; i < width * outputs; ++i) {
    int sum = 7;
    for (int k = 0; k < depth; ++k) {
      const int value = line.at(i / outputs + k / channels - kernel / 2, k % channels);
      sum += (value - kOperandOffset) * weight(i % outputs, k);
    }
    EXPECT(line.output[i] == rounded(sum * kScale), "conv %d %d %d\n", width, channels, outputs);
  }
  ++cases;
}

void depthwise(int width, int channels, bool at_end) {
  using Weight = std::conditional_t<kGroup == 4, std::int8_t, std::int16_t>;
  const Line line(width, channels, channels, at_end);
  const Guarded<Weight> weights(round_up(channels, kLanes) * 3 * kGroup, at_end);
  const auto weight = [&](int c, int kx) -> Weight& {
    return weights[((c / kLanes * 3 + kx) * kLanes + c % kLanes) * kGroup];
  };
  for (int i = 0; i < 3 * channels; ++i) weight(i / 3, i % 3) = static_cast<std::int8_t>(i * 37);
  auto op = line.op<IntegerDepthwise>(3, channels);
  op.weights = weights.data;
  op.block_columns = 2;
  run(with(Guarded<std::byte>(4 * 4 * channels + 4 * kVectorBytes, at_end)), op);
  for (int i = 0; i < width * channels; ++i) {
    int sum = 7;
    for (int kx = 0; kx < 3; ++kx) {
      sum += (line.at(i / channels + kx - 1, i % channels) - kOperandOffset) *
             weight(i % channels, kx);
    }
    EXPECT(line.output[i] == rounded(sum * kScale), "depthwise %d %d\n", width, channels);
  }
  ++cases;
}

void pools_and_pointwise(int channels, bool at_end) {
  const Line line(2, channels, channels, at_end);
  const Guarded<Byte> result(channels, at_end), table(256, at_end);
  scramble(table);
  const Encoding encoding{false, kLevels};
  const OutputBytes pixel{result.data, 1, 1, 1, channels, 0, 0, channels};
  const Window both{{}, {2, 1, 1, 0}};
  const Rows<const void> first{line.input.data, 0}, second{line.input.data + channels, 0};
  const float ratios[] = {0.5f, 0.75f};
  const auto check = [&](const auto& op, const auto& expected) {
    run(Workers{}, op);
    for (int c = 0; c < channels; ++c) {
      EXPECT(result[c] == expected(line.at(0, c), line.at(1, c)), "%s %d\n", __PRETTY_FUNCTION__,
             channels);
    }
    ++cases;
  };
  check(IntegerMaxPool{line.image, pixel, both}, [](int a, int b) { return a > b ? a : b; });
  check(IntegerAveragePool{line.image, pixel, both, encoding, encoding, ratios},
        [](int a, int b) { return rounded((a + b - 200) * 0.25f); });
  check(
      IntegerAdd{
          1, channels, first, second, {result.data, 0}, encoding, encoding, encoding, ratios},
      [](int a, int b) { return rounded((a - 100) * 0.5f + (b - 100) * 0.75f); });
  check(IntegerTable{1, channels, second, {result.data, 0}, table.data},
        [&](int, int b) { return table[b]; });
}

}  // namespace

int main() {
  for (const bool at_end : {true, false}) {
    for (int width = 1; width <= 13; ++width) {
      for (int outputs = 1; outputs <= 2 * kIntegerTileChannels + 1; ++outputs) {
        conv(width, 1 + (width + outputs) % 19, outputs, 1, at_end);
      }
    }
    for (int channels = 1; channels <= 130; ++channels) {
      conv(4, channels, 3, 3, at_end);
      depthwise(3, channels, at_end);
      pools_and_pointwise(channels, at_end);
    }
  }
  std::printf("%d\n", cases);
}
