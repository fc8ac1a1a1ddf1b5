// AVX2 with FMA. Include ei/simd/simd.h; portable/floats.h says what each name promises.
#pragma once

#include <immintrin.h>

#include "ei/isa/broadcast.h"
#include "ei/isa/portable/halves.h"

namespace EI_NAMESPACE {

using Vec = float __attribute__((vector_size(32)));

constexpr int kVectorRegisters = 16;
constexpr bool kMasksAreFree = false;
constexpr bool kFmaRoundsOnce = true;
// There are registers to point at eight rows.
constexpr TileShape kUsualFloatTile{4, 3, 8};

EI_INLINE Vec load(const float* from) { return _mm256_loadu_ps(from); }
EI_INLINE void store(float* to, Vec value) { _mm256_storeu_ps(to, value); }
EI_INLINE Vec splat(float value) { return _mm256_set1_ps(value); }
EI_INLINE Vec fma(Vec a, Vec b, Vec sum) { return _mm256_fmadd_ps(a, b, sum); }
EI_INLINE Vec at_least(Vec value, Vec low) { return _mm256_max_ps(low, value); }
EI_INLINE Vec at_most(Vec value, Vec high) { return _mm256_min_ps(high, value); }
EI_INLINE Vec sqrt(Vec value) { return _mm256_sqrt_ps(value); }

EI_INLINE void add_product(Vec& sum, Vec a, Vec b) {
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
}

#if defined(__F16C__)
EI_INLINE Vec load_widened(const Half* from) { return _mm256_cvtph_ps(load_as<__m128i>(from)); }
EI_INLINE void store_narrowed(Half* to, Vec value) {
  store_as(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}
#else
EI_INLINE Vec load_widened(const Half* from) { return widen_halves<Vec>(from); }
EI_INLINE void store_narrowed(Half* to, Vec value) { narrow_to_halves(to, value); }
#endif

template <class Arithmetic>
using FloatSteps = BroadcastSteps<Arithmetic>;

}  // namespace EI_NAMESPACE
