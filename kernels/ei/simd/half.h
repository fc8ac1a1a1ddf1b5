// Half-precision numbers in memory, for arithmetic in fp32.
#pragma once

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

// The bits of an IEEE binary16.
enum class Half : std::uint16_t {};

// kLanes finite halves, exactly, subnormal ones included.
EI_INLINE Vec load(const Half* from) {
#if defined(EI_ISA_AVX512)
  return _mm512_maskz_cvtph_ps(kEveryLane,
                               _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(EI_ISA_AVX2) && defined(__F16C__)
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(EI_ISA_NEON)
  return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(reinterpret_cast<const std::uint8_t*>(from))));
#else
  std::uint16_t __attribute__((vector_size(sizeof(Vec) / 2))) halves;
  std::memcpy(&halves, from, sizeof halves);
  const IntVec bits = __builtin_convertvector(halves, IntVec), magnitude = bits & 0x7fff;
  // Rescaling a subnormal float would be shorter, but those count as zero during an inference.
  const auto subnormal =
      reinterpret_cast<IntVec>(__builtin_convertvector(magnitude, Vec) * 0x1p-24f);
  const IntVec normal = (magnitude << 13) + ((127 - 15) << 23);
  return reinterpret_cast<Vec>((magnitude < 0x400 ? subnormal : normal) | (bits ^ magnitude) << 16);
#endif
}

}  // namespace EI_NAMESPACE
