// AVX2. portable/bytes.h says what each function promises.
#pragma once

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

template <class T>
EI_INLINE IntVec load_widened(const T* from) {
  const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
  return reinterpret_cast<IntVec>(std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes)
                                                      : _mm256_cvtepu8_epi32(bytes));
}

EI_INLINE void store_low_bytes(void* to, IntVec wide) {
  const __m256i halves =
      _mm256_shuffle_epi8(reinterpret_cast<__m256i>(wide), _mm256_set1_epi32(0x0c080400));
  const __m128i bytes =
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
  std::memcpy(to, &bytes, kLanes);
}

}  // namespace EI_NAMESPACE
