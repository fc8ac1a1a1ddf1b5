// AVX-512 F. Include ei/simd/simd.h; portable/floats.h says what each name promises.
#pragma once

#include <immintrin.h>

#include "ei/isa/broadcast.h"

namespace EI_NAMESPACE {

using Vec = float __attribute__((vector_size(64)));

constexpr int kVectorRegisters = 32;
constexpr bool kMasksAreFree = true;
constexpr bool kFmaRoundsOnce = true;
// There are registers to point at eight rows.
constexpr TileShape kUsualFloatTile{6, 4, 8};
// GCC 12 warns of the undefined operand inside the unmasked intrinsics.
constexpr __mmask16 kEveryLane = 0xffff;

EI_INLINE Vec load(const float* from) { return _mm512_loadu_ps(from); }
EI_INLINE void store(float* to, Vec value) { _mm512_storeu_ps(to, value); }
EI_INLINE Vec splat(float value) { return _mm512_set1_ps(value); }
EI_INLINE Vec fma(Vec a, Vec b, Vec sum) { return _mm512_fmadd_ps(a, b, sum); }
EI_INLINE Vec at_least(Vec value, Vec low) { return _mm512_maskz_max_ps(kEveryLane, low, value); }
EI_INLINE Vec at_most(Vec value, Vec high) { return _mm512_maskz_min_ps(kEveryLane, high, value); }
EI_INLINE Vec sqrt(Vec value) { return _mm512_maskz_sqrt_ps(kEveryLane, value); }

EI_INLINE Vec load_first(const float* from, int count) {
  if (__builtin_constant_p(count) && count == 16) return load(from);
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1u << count) - 1), from);
}

EI_INLINE void store_first(float* to, Vec value, int count) {
  if (__builtin_constant_p(count) && count == 16) return store(to, value);
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1u << count) - 1), value);
}

EI_INLINE void add_product(Vec& sum, Vec a, Vec b) {
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
}

// An input that is used once is broadcast by the multiply-add itself.
EI_INLINE void add_products(Vec (&sums)[1], const float* input, const Vec (&weights)[1]) {
  __asm__ volatile("vfmadd231ps %2%{1to16%}, %1, %0"
                   : "+v"(sums[0])
                   : "v"(weights[0]), "m"(*input));
}

EI_INLINE Vec load_widened(const Half* from) {
  return _mm512_maskz_cvtph_ps(kEveryLane, load_as<__m256i>(from));
}

EI_INLINE void store_narrowed(Half* to, Vec value) {
  store_as(to, _mm512_maskz_cvtps_ph(kEveryLane, value, _MM_FROUND_TO_NEAREST_INT));
}

template <class Arithmetic>
using FloatSteps = BroadcastSteps<Arithmetic>;

}  // namespace EI_NAMESPACE
