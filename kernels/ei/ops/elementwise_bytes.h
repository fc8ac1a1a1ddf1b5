// Between 8-bit integers in memory and the floats that formulas compute with.
#pragma once

#include <limits>
#include <type_traits>

#include "ei/ops/math.h"

namespace EI_NAMESPACE {

// kLanes of them. Intrinsics, because GCC widens and narrows a generic vector lane by lane.
template <class Byte>
EI_INLINE Vec floats_from_bytes(const Byte* from) {
  IntVec wide;
  [[maybe_unused]] constexpr bool kSigned = std::is_signed_v<Byte>;
#if defined(EI_ISA_AVX512)
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  wide = reinterpret_cast<IntVec>(kSigned ? _mm512_maskz_cvtepi8_epi32(0xffff, bytes)
                                          : _mm512_maskz_cvtepu8_epi32(0xffff, bytes));
#elif defined(EI_ISA_AVX2)
  const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
  wide =
      reinterpret_cast<IntVec>(kSigned ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
#elif defined(EI_ISA_NEON)
  std::uint32_t word;
  std::memcpy(&word, from, sizeof word);
  const uint8x8_t bytes = vreinterpret_u8_u32(vdup_n_u32(word));
  const int16x8_t shorts =
      kSigned ? vmovl_s8(vreinterpret_s8_u8(bytes)) : vreinterpretq_s16_u16(vmovl_u8(bytes));
  wide = reinterpret_cast<IntVec>(vmovl_s16(vget_low_s16(shorts)));
#else
  wide = IntVec{};
  for (int lane = 0; lane < kLanes; ++lane) wide[lane] = from[lane];
#endif
  return __builtin_convertvector(wide, Vec);
}

// The low byte of each lane.
EI_INLINE void store_low_bytes(void* to, IntVec wide) {
#if defined(EI_ISA_AVX512)
  const __m128i bytes = _mm512_maskz_cvtepi32_epi8(0xffff, reinterpret_cast<__m512i>(wide));
#elif defined(EI_ISA_AVX2)
  const __m256i halves =
      _mm256_shuffle_epi8(reinterpret_cast<__m256i>(wide), _mm256_set1_epi32(0x0c080400));
  const __m128i bytes =
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
#elif defined(EI_ISA_NEON)
  const int16x4_t shorts = vmovn_s32(reinterpret_cast<int32x4_t>(wide));
  const int8x8_t bytes = vmovn_s16(vcombine_s16(shorts, shorts));
#else
  std::uint8_t bytes[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) bytes[lane] = static_cast<std::uint8_t>(wide[lane]);
#endif
  std::memcpy(to, &bytes, kLanes);
}

// ONNX's QuantizeLinear. It leaves NaN open, which gives the least value, as in ONNX Runtime.
template <class Byte>
EI_INLINE Vec quantize(Vec x, Vec scale, Vec zero_point) {
  const Vec shift = splat(0x1.8p23f);  // Adding it rounds, with halves to the even neighbour.
  const Vec steps = ((x / scale + shift) - shift) + zero_point;
  const Vec least = splat(std::numeric_limits<Byte>::min());
  return at_most(steps > least ? steps : least, splat(std::numeric_limits<Byte>::max()));
}

}  // namespace EI_NAMESPACE
