// Converts halves with integer arithmetic, for CPUs that have no instruction for it.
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
  const Integers normal =
      (magnitude << 13) + (magnitude < 0x7c00 ? 127 - 15 : 255 - 31) * (1 << 23);
  return (Floats)((magnitude < 0x400 ? subnormal : normal) | (bits ^ magnitude) << 16);
}

template <class Floats>
EI_INLINE void narrow_to_halves(Half* to, Floats value) {
  constexpr int kCount = sizeof(Floats) / sizeof(float);
  using Integers = typename VectorOf<std::int32_t, kCount>::Type;
  const Integers magnitude = (Integers)value & INT32_MAX, sign = (Integers)value >> 16 & 0x8000;
  // Next to one half, a float's last place is that of a subnormal half, so the addition rounds.
  const Integers subnormal = (Integers)((Floats)magnitude + 0.5f) - 0x3f000000;
  const Integers normal = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const Integers finite = magnitude < (127 - 14) << 23 ? subnormal : normal;
  const Integers special = magnitude > 0x7f800000 ? Integers{} + 0x7e00 : Integers{} + 0x7c00;
  const Integers bits = (magnitude < (127 + 16) << 23 ? finite : special) | sign;
  store_as(to, __builtin_convertvector(bits, typename VectorOf<std::uint16_t, kCount>::Type));
}

}  // namespace EI_NAMESPACE
