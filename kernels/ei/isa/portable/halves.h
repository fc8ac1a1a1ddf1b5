// Widens halves with integer arithmetic, for CPUs that have no instruction for it.
#pragma once

#include "ei/simd/base.h"

namespace EI_NAMESPACE {

template <class Floats>
EI_INLINE Floats widen_halves(const Half* from) {
  constexpr int kCount = sizeof(Floats) / sizeof(float);
  using Integers = typename VectorOf<std::int32_t, kCount>::Type;
  const auto halves = load_as<typename VectorOf<std::uint16_t, kCount>::Type>(from);
  const Integers bits = __builtin_convertvector(halves, Integers), magnitude = bits & 0x7fff;
  // Rescaling a subnormal float would be shorter, but those count as zero during an inference.
  const auto subnormal = (Integers)(__builtin_convertvector(magnitude, Floats) * 0x1p-24f);
  const Integers normal = (magnitude << 13) + ((127 - 15) << 23);
  return (Floats)((magnitude < 0x400 ? subnormal : normal) | (bits ^ magnitude) << 16);
}

}  // namespace EI_NAMESPACE
