// AArch64 NEON. Include ei/simd/simd.h; portable/floats.h says what each name promises.
#pragma once

#include <arm_neon.h>

#include "ei/simd/base.h"

namespace EI_NAMESPACE {

using Vec = float32x4_t;

constexpr int kVectorRegisters = 32;
constexpr bool kMasksAreFree = false;
constexpr bool kFmaRoundsOnce = true;
constexpr TileShape kUsualFloatTile{6, 4};

EI_INLINE Vec load(const float* from) { return vld1q_f32(from); }
EI_INLINE void store(float* to, Vec value) { vst1q_f32(to, value); }
EI_INLINE Vec splat(float value) { return vdupq_n_f32(value); }
EI_INLINE Vec fma(Vec a, Vec b, Vec sum) { return vfmaq_f32(sum, a, b); }
EI_INLINE Vec at_least(Vec value, Vec low) { return vmaxq_f32(value, low); }
EI_INLINE Vec at_most(Vec value, Vec high) { return vminq_f32(value, high); }
EI_INLINE Vec sqrt(Vec value) { return vsqrtq_f32(value); }

inline constexpr Vec kFloatOnes = {1, 1, 1, 1};

// A division would hold its pipe for up to 18 cycles. The estimate's error e is under 2^-8, and
// 1 + e + e * e leaves only its cube.
template <int Count>
EI_INLINE void divide_quickly(Vec (&values)[Count], const Vec (&divisors)[Count]) {
  Vec estimates[Count], errors[Count];
  EI_UNROLL
  for (int i = 0; i < Count; ++i) estimates[i] = vrecpeq_f32(divisors[i]);
  EI_UNROLL
  for (int i = 0; i < Count; ++i) {
    errors[i] = vfmsq_f32(*reloaded(&kFloatOnes), divisors[i], estimates[i]);
    values[i] *= estimates[i];
  }
  EI_UNROLL
  for (int i = 0; i < Count; ++i) errors[i] = fma(errors[i], errors[i], errors[i]);
  EI_UNROLL
  for (int i = 0; i < Count; ++i) values[i] = fma(values[i], errors[i], values[i]);
}

EI_INLINE void add_product(Vec& sum, Vec a, Vec b) {
  __asm__ volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
}

// add_product() with one lane of `b`.
template <int Lane>
EI_INLINE void add_product_by_lane(Vec& sum, Vec a, Vec b) {
  __asm__ volatile("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum) : "w"(a), "w"(b), "i"(Lane));
}

EI_INLINE Vec load_widened(const Half* from) { return vcvt_f32_f16(load_as<float16x4_t>(from)); }
EI_INLINE void store_narrowed(Half* to, Vec value) { store_as(to, vcvt_f16_f32(value)); }

}  // namespace EI_NAMESPACE

#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
#include "ei/isa/neon/half_activations.h"
#endif
// After every add_product_by_lane() that it may call.
#include "ei/isa/neon/by_lane_in_order.h"

namespace EI_NAMESPACE {

template <class Arithmetic>
using FloatSteps = ScheduledLaneSteps<Arithmetic>;

}  // namespace EI_NAMESPACE
