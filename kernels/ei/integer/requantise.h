// From a layer's exact sums to its outputs.
#pragma once

#include "ei/gemm/writer.h"
#include "ei/integer/pointwise.h"
#include "ei/simd/integers.h"

namespace EI_NAMESPACE {

// real = (bias + sum of operand * weight - weight_zero * sum of operands) * scale + offset
//
// The bias makes up for the input's zero point too. The offset is what of the model's bias is not a
// whole number of the sum's steps, or too many of them. Each step after the sums is rounded to
// float on its own, so every target gives the same bits.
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

  EI_INLINE IntVec bias(Index channel) const { return load_as<IntVec>(bias_ + channel); }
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

template <>
class Writer<Byte> {
 public:
  static constexpr int kChannels = kLanes;

  // It may be made for a layer that writes floats, and then goes unused.
  explicit Writer(const Epilogue& epilogue)
      : rounding(epilogue.writes_bytes() ? epilogue.encoding : Encoding{false, kAnyLevels}) {}

  template <int Rows, int Vectors>
  EI_INLINE void write(Vec (&values)[Rows][Vectors], const OutputRows& rows, Index first,
                       int channels, bool) const {
    EI_UNROLL
    for (int r = 0; r < Rows; ++r)
      rounding.store(rows.output<Byte>(first + r), values[r], channels);
  }

  const Rounding rounding;

 private:
  static constexpr Byte kAnyLevels[3] = {};
};

// Writes bytes or floats, as the layer does, a vector at a time. For the rare cases.
class AnyWriter {
 public:
  explicit AnyWriter(const Epilogue& epilogue)
      : writes_bytes_(epilogue.writes_bytes()), bytes_(epilogue), floats_(epilogue) {}

  EI_INLINE void write(Vec real, const OutputRows& rows, Index pixel, int channel) const {
    if (!writes_bytes_) return write_vector(floats_, real, rows, pixel, channel);
    // A count that is known to the compiler makes a store of what would be a call.
    if (rows.channels - channel < kLanes) return write_vector(bytes_, real, rows, pixel, channel);
    bytes_.rounding.store<1>(rows.output<Byte>(pixel) + channel, {real}, kLanes);
  }

 private:
  bool writes_bytes_;
  Writer<Byte> bytes_;
  Writer<float> floats_;
};

// finish() for a layer that writes bytes or floats.
inline void finish_integer(const Epilogue& epilogue, const OutputRows& rows) {
  if (!epilogue.writes_bytes()) return finish<float>(epilogue, rows);
  if (epilogue.table) look_up(epilogue.table, rows);
  if (epilogue.residual_last) add_residual(epilogue.addition, rows);
}

}  // namespace EI_NAMESPACE
