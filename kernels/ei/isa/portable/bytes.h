// Between bytes in memory and 32-bit lanes, in plain C++. Include simd/bytes.h.
#pragma once

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

// kLanes bytes, signed or not.
template <class T>
EI_INLINE IntVec load_widened(const T* from) {
  IntVec wide{};
  for (int lane = 0; lane < kLanes; ++lane) wide[lane] = from[lane];
  return wide;
}

// The low byte of each lane.
EI_INLINE void store_low_bytes(void* to, IntVec wide) {
  std::uint8_t bytes[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) bytes[lane] = static_cast<std::uint8_t>(wide[lane]);
  std::memcpy(to, &bytes, kLanes);
}

}  // namespace EI_NAMESPACE
