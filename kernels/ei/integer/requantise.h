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

// Makes bytes of sums that started from the raised bias, for weights with no zero points.
template <int Vectors>
class Requantiser {
 public:
  // For the channels from `first`.
  EI_INLINE Requantiser(const Epilogue& epilogue, Index first)
      : Requantiser(epilogue.scales + first, offsets_of(epilogue, first)) {}

  EI_INLINE Requantiser(const float* scales, const float* offsets) : offsets_(offsets) {
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) scales_[v] = load(scales + v * kLanes);
  }

  // Null for modest sums.
  static const float* offsets_of(const Epilogue& epilogue, Index first) {
    return epilogue.has_modest_sums() ? nullptr : epilogue.offsets + first;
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
    if (__builtin_expect(!offsets_, 1)) {
      each([&](int r, int v) EI_INLINE_LAMBDA {
        return kSumOrigin ? (Vec)sums[r][v] - kWhole : to_float(sums[r][v]);
      });
      each([&](int r, int v) EI_INLINE_LAMBDA { return values[r][v] * scales_[v]; });
    } else {
      each([&](int r, int v) EI_INLINE_LAMBDA { return to_float(lowered(sums[r][v])); });
      each([&](int r, int v) EI_INLINE_LAMBDA { return values[r][v] * scales_[v]; });
      each([&](int r, int v)
               EI_INLINE_LAMBDA { return values[r][v] + load(offsets_ + v * kLanes); });
      each([&](int r, int v) EI_INLINE_LAMBDA { return rounding.limit(values[r][v]); });
    }
    rounding.store(values, place, count);
  }

 private:
  Vec scales_[Vectors];
  const float* offsets_;
};

// Writes bytes or floats, as the layer does, a vector at a time. For the rare cases.
class AnyWriter {
 public:
  explicit AnyWriter(const Epilogue& epilogue)
      : writes_bytes_(epilogue.writes_bytes()),
        rounding_(rounding_of(epilogue)),
        floats_(epilogue) {}

  EI_INLINE void write(Vec real, const OutputRows& rows, Index pixel, int channel) const {
    if (!writes_bytes_) return write_vector(floats_, real, rows, pixel, channel);
    Byte* const to = rows.output<Byte>(pixel) + channel;
    const int count = rows.channels - channel;
    if (count < kLanes) return store_rounded<1>(rounding_, to, {real}, count);
    // A count that is known to the compiler makes a store of what would be a call.
    store_rounded<1>(rounding_, to, {real}, kLanes);
  }

 private:
  bool writes_bytes_;
  Rounding rounding_;
  Writer<float> floats_;
};

// finish() for a layer that writes bytes or floats.
inline void finish_integer(const Epilogue& epilogue, const OutputRows& rows) {
  epilogue.writes_bytes() ? finish_bytes(epilogue, rows) : finish<float>(epilogue, rows);
}

}  // namespace EI_NAMESPACE
