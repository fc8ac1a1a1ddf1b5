// The products of ei/half, in whichever formats the bundle beside this holds.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "../conv/harness.h"
#include "ei/runtime/thread_pool.h"

#if __has_include("ei/half/arithmetic.h")
#include "ei/half/arithmetic.h"
#define HAS_ARITHMETIC
#endif
#if __has_include("ei/half/staged.h")
#include "ei/half/staged.h"
#define HAS_STAGED
#endif
#include "ei/half/widened.h"

using namespace EI_NAMESPACE;

namespace {

// From IEEE 754's definition of binary16.
float value_of(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = std::ldexp(exponent ? 1024.0f + fraction : 2.0f * fraction, exponent - 25);
  return bits >> 15 ? -size : size;
}

constexpr std::uint16_t kOne = 0x3c00, kSign = 0x8000, kLargest = 0x7bff;
constexpr std::uint16_t kSmallIntegers[] = {0, kOne, 0x4000, 0x4200, 0xbc00, 0xc000, 0xc200};

struct Format {
  const char* name;
  Panels panels;
  Index (*staging_bytes)(Index pixels, Index depth);
};

struct Shape {
  int pixels, channels, runs, depth, last_depth;
};

// A product whose every operand lies against a guard page. Inputs and weights start as zeros.
struct Case {
  Case(const Format& format, Shape shape, bool guard_end = true)
      : total((shape.runs - 1) * shape.depth + shape.last_depth),
        padded(round_up(shape.channels, format.panels.lanes)),
        inputs(shape.pixels * total, guard_end),
        scales(padded, guard_end),
        bias(padded, guard_end),
        residuals(shape.pixels * shape.channels, guard_end),
        outputs(shape.pixels * shape.channels, guard_end),
        weights(padded * total, guard_end),
        staging(format.staging_bytes(shape.pixels, total), guard_end) {
    std::fill_n(scales.data, padded, 1.0f);
    for (int p = 0; p < shape.pixels; ++p) {
      // Runs lie in reverse, so that reading on past the end of one does not find the next.
      for (int run = 0; run < shape.runs; ++run) {
        input_rows.push_back(&inputs[p * total + std::max(total - (run + 1) * shape.depth, 0)]);
      }
      input_rows.back() = &inputs[p * total];
      residual_rows.push_back(&residuals[p * shape.channels]);
      output_rows.push_back(&outputs[p * shape.channels]);
    }
    product.pixels = shape.pixels;
    product.channels = shape.channels;
    product.inputs = input_rows.data();
    product.runs = shape.runs;
    product.depth = shape.depth;
    product.last_depth = shape.last_depth;
    product.weights = format.panels;
    product.weights.values = weights.data;
    product.weights.scales = scales.data;
    product.scratch = staging.data;
    product.outputs = output_rows.data();
  }

  float& input(int pixel, int k) {
    const int run = std::min(k / product.depth, product.runs - 1);
    return input_rows[pixel * product.runs + run][k - run * product.depth];
  }

  std::uint16_t& weight(int k, int channel) {
    const int whole = product.weights.panel_channels(), first = channel / whole * whole;
    return weights[first * total + k * std::min(whole, padded - first) + channel - first];
  }

  float output(int pixel, int channel) const { return output_rows[pixel][channel]; }

  int total, padded;
  Guarded<float> inputs, scales, bias, residuals, outputs;
  Guarded<std::uint16_t> weights;
  Guarded<std::byte> staging;
  std::vector<float*> input_rows, residual_rows, output_rows;
  Product product;
};

void check_tile(const Format& format, int pixels, int channels, int variant) {
  // Most sums are short, for speed. The others end on, just past and well past a flush.
  const int lengths[] = {32, 33, 64, 71, 129, 192};
  const int runs = 1 + variant % 3;
  const int last_depth = variant % 23 == 0 ? lengths[variant / 23 % 6] : 1 + variant % 19;
  Case c(format, {pixels, channels, runs, 1 + variant % 11, last_depth}, variant % 5 != 0);
  for (const auto* values : {&c.inputs, &c.bias, &c.residuals}) fill_with_integers(*values);
  for (long i = 0; i < c.weights.size; ++i) c.weights[i] = kSmallIntegers[(i * i / 3 + i) % 7];
  for (int i = 0; i < c.padded; ++i) c.scales[i] = 1.0f / (1 << i % 3);
  const bool has_residual = variant & 1, clamps = variant & 2, has_bias = variant % 7 != 0;
  Product& product = c.product;
  product.prefetch_bytes = variant % 2 * 512;
  product.bias = has_bias ? c.bias.data : nullptr;
  product.residuals = has_residual ? c.residual_rows.data() : nullptr;
  product.clamps = clamps;
  product.low = -20;
  product.high = variant % 13 < 6 ? 30 : INFINITY;
  multiply(product);

  std::vector<int> column(c.total), rows;
  for (int at = 0; at < pixels * c.total; ++at) rows.push_back(c.input(at / c.total, at % c.total));
  for (int channel = 0; channel < channels; ++channel) {
    for (int k = 0; k < c.total; ++k) column[k] = value_of(c.weight(k, channel));
    for (int p = 0; p < pixels; ++p) {
      int products = 0;
      for (int k = 0; k < c.total; ++k) products += rows[p * c.total + k] * column[k];
      float sum = products * c.scales[channel] + (has_bias ? c.bias[channel] : 0);
      if (has_residual) sum += c.residual_rows[p][channel];
      if (clamps) sum = std::clamp(sum, product.low, product.high);
      EXPECT(c.output(p, channel) == sum, "%s %dx%d, variant %d, at %d, %d: %g, not %g\n",
             format.name, pixels, channels, variant, p, channel, c.output(p, channel), sum);
    }
  }
}

void check_tiles(const Format& format) {
  int variant = 0;
  for (int pixels = 1; pixels <= 2 * tile_pixels(1) + 1; ++pixels) {
    for (int channels = 1; channels <= 2 * format.panels.panel_channels() + 1; ++channels) {
      for (int epilogue = 0; epilogue < 4; ++epilogue)
        check_tile(format, pixels, channels, variant++);
    }
  }
}

// Positive terms, each exact as a half. Summed in halves, 4,608 of them are out by several percent.
void check_long_sums(const Format& format) {
  for (const int depth : {256, 512}) {
    Case c(format, {kTilePixels + 1, format.panels.panel_channels() + 1, 9, depth, depth});
    for (long i = 0; i < c.inputs.size; ++i) c.inputs[i] = value_of(kOne + i * 7919 % 1021);
    for (long i = 0; i < c.weights.size; ++i) c.weights[i] = 0x3800 + i * 613 % 1019;
    multiply(c.product);
    for (int at = 0; at < c.outputs.size; ++at) {
      const int pixel = at / c.product.channels, channel = at % c.product.channels;
      double sum = 0;
      for (int k = 0; k < c.total; ++k) sum += c.input(pixel, k) * value_of(c.weight(k, channel));
      // The whole sum is as good as if it had been rounded to a half twice.
      EXPECT(std::abs(c.outputs[at] - sum) <= sum / 1024, "%s, %d terms: %g, not %g\n", format.name,
             c.total, c.outputs[at], sum);
    }
  }
}

void check_every_finite_weight(const Format& format) {
  Case c(format, {1, 2 * (kLargest + 1), 1, 1, 1});
  for (int i = 0; i < c.product.channels; ++i) c.weight(0, i) = i / 2 | (i % 2 ? kSign : 0);
  c.input(0, 0) = 1;
  multiply(c.product);
  for (int i = 0; i < c.product.channels; ++i) {
    EXPECT(c.output(0, i) == value_of(c.weight(0, i)), "%s, weight %04x: %g\n", format.name,
           c.weight(0, i), c.output(0, i));
  }
}

// Half arithmetic must give NaN, where a clamp would make an infinity plausible. The rest is right.
void check_overflow(const Format& format) {
  const bool overflows = format.panels.lanes > kLanes;
  for (const int channels : {format.panels.panel_channels(), 5}) {
    for (const int k : {0, 100, 199, 202}) {
      for (const float input : {300.0f, -300.0f, 1e5f, -1e5f}) {
        Case c(format, {2, channels, 1, 203, 203});
        c.input(1, k) = input;
        for (int i = 0; i < channels; ++i)
          c.weight(k, i) = std::abs(input) < 1000 ? 0x5c00 : 0x3800;
        c.product.clamps = true;
        c.product.high = 6;
        multiply(c.product);
        for (int i = 0; i < channels; ++i) {
          const float found = c.output(1, i);
          EXPECT(
              (overflows ? std::isnan(found) : found == (input > 0 ? 6 : 0)) && c.output(0, i) == 0,
              "%s, %g at %d: %g\n", format.name, input, k, found);
        }
      }
    }
  }
}

}  // namespace

int main(int, char** arguments) {
#if defined(__aarch64__)
  // An application may have asked to flush subnormal halves, and for halves without infinities.
  __asm__ volatile("msr fpcr, %0" : : "r"(std::uint64_t{1 << 19 | 1 << 26}));
#endif
  const FlushDenormals as_in_an_inference;
  const Format formats[] = {
#if defined(HAS_ARITHMETIC)
      {"arithmetic", HalfPanels(),
       [](Index pixels, Index depth) { return pixels * round_up(depth, 8) * 2; }},
#endif
#if defined(HAS_STAGED)
      {"staged", StagedPanels(), [](Index, Index depth) { return depth * kTileChannels * 4; }},
#endif
      {"widened", WidenedPanels(), [](Index, Index) { return Index{0}; }},
  };
  const std::string_view wanted = arguments[1];
  const auto check = wanted == "tiles"       ? check_tiles
                     : wanted == "long_sums" ? check_long_sums
                     : wanted == "weights"   ? check_every_finite_weight
                     : wanted == "overflow"  ? check_overflow
                                             : nullptr;
  EXPECT(check, "no check is called %s\n", arguments[1]);
  for (const Format& format : formats) {
    check(format);
    std::printf("%s\n", format.name);
  }
}
