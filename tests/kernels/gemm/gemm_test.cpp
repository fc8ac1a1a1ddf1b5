// The float microkernels: every partial tile, each remainder of the depth, and each epilogue.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "ei/gemm/fp16_staged.h"
#include "ei/gemm/fp16_widened.h"
#include "ei/runtime/thread_pool.h"
#include "harness.h"

#if defined(EI_HAS_HALF_ARITHMETIC)
#include "ei/gemm/fp16.h"
#endif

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
  const Microkernel& microkernel;

  int lanes() const { return microkernel.packing.lanes; }
  int panel_channels() const { return microkernel.tile.vectors * lanes(); }
  bool has_halves() const { return microkernel.packing.weight_bytes == 2; }
};

struct Shape {
  int pixels, channels, runs, depth, last_depth;
  int vectors = kFloatTile.vectors;
};

// A GEMM whose every operand lies against a guard page. Inputs and weights start as zeros.
struct Case {
  Case(const Format& format, Shape shape, bool guard_end = true)
      : packed{&format.microkernel, shape.vectors, nullptr, format.microkernel.operand_bytes != 4},
        total((shape.runs - 1) * shape.depth + shape.last_depth),
        padded(round_up(shape.channels, format.lanes())),
        inputs(shape.pixels * total, guard_end),
        scales(padded, guard_end),
        bias(padded, guard_end),
        residuals(shape.pixels * shape.channels, guard_end),
        outputs(shape.pixels * shape.channels, guard_end),
        weights(padded * total * format.microkernel.packing.weight_bytes, guard_end),
        staging(packed.staging_bytes(shape.pixels, total),
                guard_end && packed.staging_bytes(shape.pixels, total) % 8 == 0) {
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
    packed.values = weights.data;
    epilogue.scales = scales.data;
    gemm.inputs = input_rows.data();
    gemm.runs = shape.runs;
    gemm.depth = shape.depth;
    gemm.last_depth = shape.last_depth;
    gemm.weights = packed;
    gemm.staging = staging.data;
    gemm.output = {shape.pixels, output_rows.data(), residual_rows.data(), 0, shape.channels};
    gemm.epilogue = &epilogue;
  }

  float& input(int pixel, int k) {
    const int run = std::min(k / gemm.depth, gemm.runs - 1);
    return static_cast<float*>(input_rows[pixel * gemm.runs + run])[k - run * gemm.depth];
  }

  void set_weight(int k, int channel, std::uint16_t half) {
    const int whole = packed.panel_channels(), first = channel / whole * whole;
    const int size = packed.microkernel->packing.weight_bytes;
    const int at = first * total + k * std::min(whole, padded - first) + channel - first;
    size == 2 ? store_as(&weights[at * size], half) : store_as(&weights[at * size], value_of(half));
  }

  // Sets each weight to weight(its number), and returns them as [channel][k].
  template <class Weight>
  std::vector<float> set_weights(const Weight& weight) {
    std::vector<float> values;
    for (int channel = 0; channel < padded; ++channel) {
      for (int k = 0; k < total; ++k) {
        set_weight(k, channel, weight(channel * total + k));
        values.push_back(value_of(weight(channel * total + k)));
      }
    }
    return values;
  }

  float output(int pixel, int channel) const {
    return outputs[pixel * gemm.output.channels + channel];
  }

  PackedWeights packed;
  int total, padded;
  Guarded<float> inputs, scales, bias, residuals, outputs;
  Guarded<std::byte> weights, staging;
  std::vector<void*> input_rows, residual_rows, output_rows;
  Epilogue epilogue;
  Gemm gemm;
};

void check_tile(const Format& format, int pixels, int channels, int variant) {
  // Most sums are short, for speed. The others end on, just past and well past a flush.
  const int lengths[] = {32, 33, 64, 71, 129, 192};
  const int runs = 1 + variant % 3;
  const int last_depth = variant % 23 == 0 ? lengths[variant / 23 % 6] : 1 + variant % 19;
  const int vectors = kFloatTile.vectors - (variant % 17 < 12 ? 0 : variant % kFloatTile.vectors);
  // One whole run takes the plain loop.
  const int whole = runs == 1 && variant % 5 == 1 ? round_up(last_depth, 8) : last_depth;
  Case c(format, {pixels, channels, runs, 1 + variant % 11, whole, vectors}, variant % 5 != 0);
  for (const auto* values : {&c.inputs, &c.bias, &c.residuals}) fill_with_integers(*values);
  const auto weights = c.set_weights([](long i) { return kSmallIntegers[(i * i / 3 + i) % 7]; });
  for (int i = 0; i < c.padded && format.has_halves(); ++i) c.scales[i] = 1.0f / (1 << i % 3);
  const bool has_residual = variant & 1, clamps = variant & 2, has_bias = variant % 7 != 0;
  const float low = -20, high = variant % 13 < 6 ? 30 : INFINITY;
  c.gemm.prefetch_bytes = variant % 2 * 512;
  c.epilogue.bias = has_bias ? c.bias.data : nullptr;
  if (has_residual) c.epilogue.residual = Image<float>{c.residuals.data};
  if (clamps) c.epilogue.activation = {ActivationKind::clip, low, high};
  multiply(c.gemm);

  std::vector<int> column(c.total), rows;
  for (int at = 0; at < pixels * c.total; ++at) rows.push_back(c.input(at / c.total, at % c.total));
  for (int channel = 0; channel < channels; ++channel) {
    for (int k = 0; k < c.total; ++k) column[k] = weights[channel * c.total + k];
    for (int p = 0; p < pixels; ++p) {
      int products = 0;
      for (int k = 0; k < c.total; ++k) products += rows[p * c.total + k] * column[k];
      float sum = products * c.scales[channel] + (has_bias ? c.bias[channel] : 0);
      if (has_residual) sum += c.residuals[p * channels + channel];
      if (clamps) sum = std::clamp(sum, low, high);
      EXPECT(c.output(p, channel) == sum, "%s %dx%d, variant %d, at %d, %d: %g, not %g\n",
             format.name, pixels, channels, variant, p, channel, c.output(p, channel), sum);
    }
  }
}

void check_tiles(const Format& format) {
  int variant = 0;
  for (int pixels = 1; pixels <= 2 * kFloatTile.rows_for(1) + 1; ++pixels) {
    for (int channels = 1; channels <= 2 * format.panel_channels() + 1; ++channels) {
      for (int epilogue = 0; epilogue < 4; ++epilogue)
        check_tile(format, pixels, channels, variant++);
    }
  }
}

// Positive terms, each exact as a half. Summed in halves, 4,608 of them are out by several percent.
void check_long_sums(const Format& format) {
  for (const int depth : {256, 512}) {
    Case c(format, {kFloatTile.rows + 1, format.panel_channels() + 1, 9, depth, depth});
    for (long i = 0; i < c.inputs.size; ++i) c.inputs[i] = value_of(kOne + i * 7919 % 1021);
    const auto weights = c.set_weights([](long i) { return 0x3800 + i * 613 % 1019; });
    multiply(c.gemm);
    for (int at = 0; at < c.outputs.size; ++at) {
      const int pixel = at / c.gemm.output.channels, channel = at % c.gemm.output.channels;
      double sum = 0;
      for (int k = 0; k < c.total; ++k) sum += c.input(pixel, k) * weights[channel * c.total + k];
      // The whole sum is as good as if it had been rounded to a half twice.
      EXPECT(std::abs(c.outputs[at] - sum) <= sum / 1024, "%s, %d terms: %g, not %g\n", format.name,
             c.total, c.outputs[at], sum);
    }
  }
}

void check_every_finite_weight(const Format& format) {
  Case c(format, {1, 2 * (kLargest + 1), 1, 1, 1});
  const auto weights = c.set_weights([](long i) { return i / 2 | (i % 2 ? kSign : 0); });
  c.input(0, 0) = 1;
  multiply(c.gemm);
  for (int i = 0; i < c.gemm.output.channels; ++i) {
    EXPECT(c.output(0, i) == weights[i], "%s, weight %g: %g\n", format.name, weights[i],
           c.output(0, i));
  }
}

// Half arithmetic must give NaN, where a clamp would make an infinity plausible. The rest is right.
void check_overflow(const Format& format) {
  const bool overflows = format.lanes() > kLanes;
  for (const int channels : {format.panel_channels(), 5}) {
    for (const int k : {0, 100, 199, 202}) {
      for (const float input : {300.0f, -300.0f, 1e5f, -1e5f}) {
        Case c(format, {2, channels, 1, 203, 203});
        c.input(1, k) = input;
        for (int i = 0; i < channels; ++i)
          c.set_weight(k, i, std::abs(input) < 1000 ? 0x5c00 : 0x3800);
        c.epilogue.activation = {ActivationKind::clip, 0, 6};
        multiply(c.gemm);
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
  const FixedFloatMode as_in_an_inference;
  const Format formats[] = {
      {"fp32", kFp32},
      {"fp16_staged", kFp16Staged},
      {"fp16_widened", kFp16Widened},
#if defined(EI_HAS_HALF_ARITHMETIC)
      {"fp16", kFp16},
#endif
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
