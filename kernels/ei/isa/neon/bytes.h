// NEON. portable/bytes.h says what each function promises.
#pragma once

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

template <class T>
EI_INLINE IntVec load_widened(const T* from) {
  std::uint32_t word;
  std::memcpy(&word, from, sizeof word);
  const uint8x8_t bytes = vreinterpret_u8_u32(vdup_n_u32(word));
  const int16x8_t shorts = std::is_signed_v<T> ? vmovl_s8(vreinterpret_s8_u8(bytes))
                                               : vreinterpretq_s16_u16(vmovl_u8(bytes));
  return reinterpret_cast<IntVec>(vmovl_s16(vget_low_s16(shorts)));
}

EI_INLINE void store_low_bytes(void* to, IntVec wide) {
  const int16x4_t shorts = vmovn_s32(reinterpret_cast<int32x4_t>(wide));
  const int8x8_t bytes = vmovn_s16(vcombine_s16(shorts, shorts));
  std::memcpy(to, &bytes, kLanes);
}

}  // namespace EI_NAMESPACE
