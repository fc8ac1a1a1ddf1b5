// From a layer's exact sums to its outputs.
#pragma once

#include "ei/integer/simd.h"

namespace EI_NAMESPACE {

// real = (bias + sum of operand * weight - weight_zero * sum of operands) * scale + offset
//
// The bias makes up for the input's zero point too. The offset is what of the model's bias is not a
// whole number of the sum's steps, or too many of them. Each step after the sums is rounded to
// float on its own, so every target gives the same bits. Arrays are by channel, padded to whole
// vectors.
struct Scaling {
  const std::int32_t* bias = nullptr;
  const float* scale = nullptr;
  const float* offset = nullptr;
  const std::int32_t* weight_zero = nullptr;
  // What holds for these weights. Retraining may change it, so it is stored with them.
  const Byte* traits = nullptr;

  bool has_weight_zeros() const { return traits[0]; }
  bool has_lowest_weight() const { return traits[1]; }

  Scaling from(Index channel) const {
    return {bias + channel, scale + channel, offset + channel, weight_zero + channel, traits};
  }

  // `sums` started from the bias.
  EI_INLINE Vec real(IntVec sums, IntVec operand_sums, Index channel) const {
    const IntVec excess = load_as<IntVec>(weight_zero + channel) * operand_sums;
    return to_float((IntVec)((WrappingVec)sums - (WrappingVec)excess)) * load(scale + channel) +
           load(offset + channel);
  }
};

// Where a layer writes: 8-bit values if there is an encoding, else floats.
struct Destination {
  void* data = nullptr;
  Index pixel_pitch = 0;  // In elements. Pixels are evenly spaced through the whole batch.
  Encoding encoding;
  // Limits for floats.
  float low = -__builtin_inff(), high = __builtin_inff();

  bool is_float() const { return encoding.levels == nullptr; }
  Byte* bytes(Index pixel) const { return static_cast<Byte*>(data) + pixel * pixel_pitch; }
  float* floats(Index pixel) const { return static_cast<float*>(data) + pixel * pixel_pitch; }

  Destination from(Index pixel, Index channel) const {
    Destination moved = *this;
    moved.data = is_float() ? static_cast<void*>(floats(pixel) + channel) : bytes(pixel) + channel;
    return moved;
  }

  // A float destination makes no use of it.
  Rounding rounding() const {
    static constexpr Byte kAny[3] = {};
    return Rounding(is_float() ? Encoding{false, kAny} : encoding);
  }

  // The first `count` of one vector.
  EI_INLINE void write(Index pixel, Index channel, Vec real, int count,
                       const Rounding& rounder) const {
    if (is_float()) {
      store_first(floats(pixel) + channel, clamp(real, splat(low), splat(high)), count);
    } else if (count == kLanes) {
      rounder.store<1>(bytes(pixel) + channel, {real}, kLanes);
    } else {
      rounder.store<1>(bytes(pixel) + channel, {real}, count);
    }
  }
};

// Every operand of a group counted once.
constexpr std::int32_t kOnes = kGroup == 4 ? 0x01010101 : 0x00010001;

}  // namespace EI_NAMESPACE
