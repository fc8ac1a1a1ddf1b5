// Half-precision arithmetic on Armv8.2: a vector holds twice as many lanes as a Vec.
#pragma once

#include "ei/simd/half.h"

namespace EI_NAMESPACE {

using HalfVec = float16x8_t;

constexpr int kHalfLanes = 2 * kLanes;

// As many floats as a HalfVec has lanes.
struct VecPair {
  Vec low, high;
};

// Keeps the two loads together, so that they become one instruction.
EI_INLINE VecPair load_pair(const float* from) {
  VecPair pair{load(from), load(from + kLanes)};
  __asm__ volatile("" : "+w"(pair.low), "+w"(pair.high));
  return pair;
}

EI_INLINE HalfVec load_halves(const Half* from) {
  HalfVec value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

EI_INLINE HalfVec splat(Half value) {
  return vreinterpretq_f16_u16(vdupq_n_u16(static_cast<std::uint16_t>(value)));
}

// Rounds to nearest; what is too large becomes an infinity.
EI_INLINE HalfVec narrow(Vec low, Vec high) { return vcvt_high_f16_f32(vcvt_f16_f32(low), high); }
EI_INLINE Vec widen_low(HalfVec value) { return vcvt_f32_f16(vget_low_f16(value)); }
EI_INLINE Vec widen_high(HalfVec value) { return vcvt_high_f32_f16(value); }

// Zero, or NaN in the lanes that are not finite.
EI_INLINE HalfVec zero_if_finite(HalfVec value) { return vsubq_f16(value, value); }
EI_INLINE HalfVec infinity_to_nan(HalfVec value) { return vfmaq_f16(value, value, HalfVec{}); }

// Only the lower sixteen registers can be indexed by a half's lane.
template <int Lane>
EI_INLINE void add_product_by_lane(HalfVec& sum, HalfVec a, HalfVec b) {
  __asm__ volatile("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(sum) : "w"(a), "x"(b), "i"(Lane));
}

}  // namespace EI_NAMESPACE
