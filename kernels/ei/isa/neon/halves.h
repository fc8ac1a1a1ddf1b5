// Half-precision arithmetic on Armv8.2: a vector holds twice as many lanes as a Vec.
// Include ei/simd/simd.h.
#pragma once

#define EI_HAS_HALF_ARITHMETIC 1

namespace EI_NAMESPACE {

using HalfVec = float16x8_t;

EI_INLINE HalfVec load(const Half* from) { return load_as<HalfVec>(from); }
EI_INLINE void store(Half* to, HalfVec value) { store_as(to, value); }
EI_INLINE HalfVec splat(Half value) {
  return vreinterpretq_f16_u16(vdupq_n_u16(static_cast<std::uint16_t>(value)));
}
EI_INLINE HalfVec fma(HalfVec a, HalfVec b, HalfVec sum) { return vfmaq_f16(sum, a, b); }
EI_INLINE HalfVec at_least(HalfVec value, HalfVec low) { return vmaxq_f16(value, low); }
EI_INLINE HalfVec at_most(HalfVec value, HalfVec high) { return vminq_f16(value, high); }

// As many floats as a HalfVec has lanes.
struct VecPair {
  Vec low, high;
};

// Keeps the two loads together, so that they become one instruction.
EI_INLINE VecPair load_pair(const float* from) {
  VecPair pair{load(from), load(from + 4)};
  __asm__ volatile("" : "+w"(pair.low), "+w"(pair.high));
  return pair;
}

// Rounds to nearest; what is too large becomes an infinity.
EI_INLINE HalfVec narrow(Vec low, Vec high) { return vcvt_high_f16_f32(vcvt_f16_f32(low), high); }
EI_INLINE Vec widen_low(HalfVec value) { return vcvt_f32_f16(vget_low_f16(value)); }
EI_INLINE Vec widen_high(HalfVec value) { return vcvt_high_f32_f16(value); }

// Zero, or NaN in the lanes that are not finite.
EI_INLINE HalfVec zero_if_finite(HalfVec value) { return vsubq_f16(value, value); }
EI_INLINE HalfVec infinity_to_nan(HalfVec value) { return vfmaq_f16(value, value, HalfVec{}); }

EI_INLINE void add_product(HalfVec& sum, HalfVec a, HalfVec b) {
  __asm__ volatile("fmla %0.8h, %1.8h, %2.8h" : "+w"(sum) : "w"(a), "w"(b));
}

// Only the lower sixteen registers can be indexed by a half's lane.
template <int Lane>
EI_INLINE void add_product_by_lane(HalfVec& sum, HalfVec a, HalfVec b) {
  __asm__ volatile("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(sum) : "w"(a), "x"(b), "i"(Lane));
}

}  // namespace EI_NAMESPACE
