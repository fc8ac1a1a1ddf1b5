// AVX-512 F. portable/bytes.h says what each function promises.
#pragma once

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

template <class T>
EI_INLINE IntVec load_widened(const T* from) {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  return reinterpret_cast<IntVec>(std::is_signed_v<T>
                                      ? _mm512_maskz_cvtepi8_epi32(kEveryLane, bytes)
                                      : _mm512_maskz_cvtepu8_epi32(kEveryLane, bytes));
}

EI_INLINE void store_low_bytes(void* to, IntVec wide) {
  const __m128i bytes = _mm512_maskz_cvtepi32_epi8(kEveryLane, reinterpret_cast<__m512i>(wide));
  std::memcpy(to, &bytes, kLanes);
}

}  // namespace EI_NAMESPACE
