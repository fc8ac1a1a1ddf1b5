// From a layer's exact sums to its outputs.
#pragma once

#include "ei/gemm/writer.h"
#include "ei/integer/pointwise.h"
#include "ei/simd/integers.h"

namespace EI_NAMESPACE {

EI_INLINE IntVec lowered(IntVec raised_sums) {
  return (IntVec)((WrappingVec)raised_sums - std::uint32_t{kSumOrigin});
}

// real = (bias + sum of operand * weight - weight_zero * sum of operands) * scale + offset
//
// The bias is stored with kSumOrigin added, and makes up for the input's zero point too. The offset
// is what of the model's bias is not a whole number of the sum's steps, or too many of them. Each
// step after the sums is rounded to float on its own, so every target gives the same bits.
class Scaling {
 public:
  // For the channels from `first`.
  Scaling(const Epilogue& epilogue, Index first)
      : bias_(static_cast<const std::int32_t*>(epilogue.bias) + first),
        weight_zeros_(epilogue.weight_zeros + first),
        scales_(epilogue.scales + first),
        offsets_(epilogue.offsets + first) {}

  // Makes real values of one vector of sums that started from the bias.
  struct Vector {
    Vec scale, offset;

    EI_INLINE Vec operator()(IntVec sums) const { return to_float(sums) * scale + offset; }
  };

  EI_INLINE const std::int32_t* raised_bias(Index channel) const { return bias_ + channel; }
  EI_INLINE IntVec bias(Index channel) const {
    return lowered(load_as<IntVec>(raised_bias(channel)));
  }
  EI_INLINE Vector at(Index channel) const {
    return {load(scales_ + channel), load(offsets_ + channel)};
  }

  // For weights with zero points.
  EI_INLINE Vec real(IntVec sums, IntVec operand_sums, Index channel) const {
    const IntVec excess = load_as<IntVec>(weight_zeros_ + channel) * operand_sums;
    return at(channel)((IntVec)((WrappingVec)sums - (WrappingVec)excess));
  }

 private:
  const std::int32_t *bias_, *weight_zeros_;
  const float *scales_, *offsets_;
};

// It may be made for a layer that writes floats, and then goes unused.
EI_INLINE Rounding rounding_of(const Epilogue& epilogue) {
  static constexpr Byte kAnyLevels[3] = {};
  return Rounding(epilogue.writes_bytes() ? epilogue.encoding : Encoding{false, kAnyLevels});
}

// What some input could make a layer's sums need, beside a scale. Most layers need none.
enum ExtraStep : Byte {
  kConversion = 1,  // They are too large to be taken as the low bits of a float.
  kOffsets = 2,
  kLimit = 4,  // The results may be beyond kMostSteps.
};

// Makes bytes of sums that started from the raised bias, for weights with no zero points.
template <int Vectors>
class Requantiser {
 public:
  // For the channels from `first`.
  EI_INLINE Requantiser(const Epilogue& epilogue, Index first)
      : Requantiser(epilogue.scales + first, epilogue.offsets + first, epilogue.extra_steps()) {}

  EI_INLINE Requantiser(const float* scales, const float* offsets, Byte extra_steps)
      : offsets_(offsets), extra_steps_(extra_steps) {
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) scales_[v] = load(scales + v * kLanes);
  }

  // Writes the first `count` channels of row r to place(r).
  template <int Rows, class Place>
  EI_INLINE void write(const IntVec (&sums)[Rows][Vectors], const Rounding& rounding,
                       const Place& place, int count) const {
    Vec values[Rows][Vectors];
    const auto each = [&](const auto& change) EI_INLINE_LAMBDA {
      EI_UNROLL
      for (int i = 0; i < Rows * Vectors; ++i) {
        const int r = i / Vectors, v = i % Vectors;
        values[r][v] = change(r, v);
      }
    };
    if (kSumOrigin && __builtin_expect(!(extra_steps_ & kConversion), 1)) {
      each([&](int r, int v) EI_INLINE_LAMBDA { return (Vec)sums[r][v] - kWhole; });
    } else {
      each([&](int r, int v) EI_INLINE_LAMBDA { return to_float(lowered(sums[r][v])); });
    }
    each([&](int r, int v) EI_INLINE_LAMBDA { return values[r][v] * scales_[v]; });
    if (__builtin_expect(extra_steps_ >= kOffsets, 0)) {
      each([&](int r, int v)
               EI_INLINE_LAMBDA { return values[r][v] + load(offsets_ + v * kLanes); });
      if (extra_steps_ & kLimit) {
        each([&](int r, int v) EI_INLINE_LAMBDA { return rounding.limit(values[r][v]); });
      }
    }
    rounding.store(values, place, count);
  }

 private:
  Vec scales_[Vectors];
  const float* offsets_;
  Byte extra_steps_;
};

// The way out for what a Requantiser cannot write: floats, an activation before the rounding, or
// part of a vector. `values` are Scaling's, in whole vectors for each pixel, and are overwritten.
void write_real(const Epilogue& epilogue, const OutputRows& rows, Index first, int pixels,
                Vec* values);

// finish() for a layer that writes bytes or floats.
inline void finish_integer(const Epilogue& epilogue, const OutputRows& rows) {
  epilogue.writes_bytes() ? finish_bytes(epilogue, rows) : finish<float>(epilogue, rows);
}

}  // namespace EI_NAMESPACE
