// Every partial tile and every short run of the integer kernels, between guard pages, against
// scalar sums. Prints how many cases ran.
#include <cmath>
#include <initializer_list>
#include <type_traits>

#include "ei/conv/direct.h"
#include "ei/conv/max_pool.h"
#include "ei/gemm/int8.h"
#include "ei/integer/average_pool.h"
#include "ei/integer/depthwise.h"
#include "ei/integer/pointwise.h"
#include "ei/integer/requantise.h"
#include "harness.h"

using namespace EI_NAMESPACE;

namespace {

constexpr Byte kLevels[] = {100, 3, 250};
constexpr float kScale = 1.0f / 512;
constexpr int kPanelChannels = kInt8Tile.vectors * kLanes;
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
    for (long i = 0; i < bias.size; ++i) bias[i] = 7 + kSumOrigin, scale[i] = kScale;
  }
  Epilogue epilogue() const {
    Epilogue found;
    found.bias = bias.data;
    found.scales = scale.data;
    found.offsets = offset.data;
    found.weight_zeros = zeros.data;
    found.weight_traits = traits;
    found.encoding = {false, kLevels};
    return found;
  }

  Guarded<std::int32_t> bias, zeros;
  Guarded<float> scale, offset;
  Byte traits[3] = {0, 1, kConversion | kOffsets | kLimit};
};

// A row of `width` pixels, with a window of 1 by `kernel` that is padded at both ends.
struct Line {
  Line(int width, int channels, int outputs, bool at_end)
      : input(width * channels, at_end), output(width * outputs, at_end), numbers(outputs, at_end) {
    scramble(input);
    image = {input.data, 1, 1, width, channels, 0, 0, channels, 1};
  }

  template <class Op>
  Op op(int kernel, int outputs) const {
    Op op;
    op.input = image;
    op.window.x = {kernel, 1, 1, kernel / 2};
    op.output = Image<Byte>{output.data, 1, 1, image.width, outputs, 0, 0, outputs, 1};
    op.epilogue = numbers.epilogue();
    return op;
  }

  int at(int x, int channel) const {
    return x >= 0 && x < image.width ? input[x * image.channels + channel] : kLevels[0];
  }

  Guarded<Byte> input, output;
  Numbers numbers;
  Image<const Byte> image;
};

// With exactly the scratch that the kernel asks for, but for the alignment of its pointers.
template <class Op>
void run_guarded(const Op& op, bool at_end) {
  const Guarded<std::byte> scratch(round_up(scratch_bytes(op), sizeof(void*)), at_end);
  run(Workers{nullptr, 1, scratch.data, 0}, op);
}

void conv(int width, int channels, int outputs, int kernel, bool at_end) {
  Line line(width, channels, outputs, at_end);
  const int depth = kernel * channels, padded = static_cast<int>(round_up(depth, kGroup));
  const Guarded<std::int8_t> weights(padded * round_up(outputs, kLanes), at_end);
  scramble(weights);
  if (channels % 2) {
    for (long i = 0; i < weights.size; ++i) weights[i] += weights[i] == -128;
    line.numbers.traits[1] = 0;
  }
  const auto weight = [&](int output, int k) -> std::int8_t& {
    const int first = output - output % kPanelChannels;
    const Index wide = min(round_up(outputs - first, kLanes), kPanelChannels);
    return weights[first * padded + (k / kGroup * wide + output - first) * kGroup + k % kGroup];
  };
  for (int output = 0; output < outputs; ++output) {
    for (int k = depth; k < padded; ++k) weight(output, k) = 0;
  }
  auto op = line.op<DirectConv>(kernel, outputs);
  const Guarded<Byte> padding(channels, at_end);
  std::memset(padding.data, kLevels[0], channels);
  op.padding = padding.data;
  const bool in_place = sizeof(Operand) == 1 && channels % kGroup == 0 && width % 2 == 0;
  op.weights = {&kInt8, kInt8Tile.vectors, weights.data, !in_place};
  op.block_pixels = static_cast<int>(round_up(width, kInt8Tile.rows));
  op.prefetch_bytes = 64;
  run_guarded(op, at_end);
  for (int i = 0; i < width * outputs; ++i) {
    int sum = 7;
    for (int k = 0; k < depth; ++k) {
      const int value = line.at(i / outputs + k / channels - kernel / 2, k % channels);
      sum += (in_place ? static_cast<Operand>(value) : value - kOperandOffset) *
             weight(i % outputs, k);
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
  op.input_encoding = {false, kLevels};
  run_guarded(op, at_end);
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
  const Image<Byte> pixel{result.data, 1, 1, 1, channels, 0, 0, channels, 1};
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
  check(MaxPool2d<Byte>{line.image, pixel, both}, [](int a, int b) { return a > b ? a : b; });
  check(IntegerAveragePool{line.image, pixel, both, encoding, encoding, ratios},
        [](int a, int b) { return rounded((a + b - 200) * 0.25f); });
  check(
      IntegerAdd{
          1, channels, first, second, {result.data, 0}, {encoding, encoding, encoding, ratios}},
      [](int a, int b) { return rounded((a - 100) * 0.5f + (b - 100) * 0.75f); });
  check(IntegerTable{1, channels, second, {result.data, 0}, table.data},
        [&](int, int b) { return table[b]; });
}

}  // namespace

int main() {
  for (const bool at_end : {true, false}) {
    for (int width = 1; width <= 13; ++width) {
      for (int outputs = 1; outputs <= 2 * kPanelChannels + 1; ++outputs) {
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
