// One vector of floats, as wide as the target's. Arithmetic, comparisons and ?: come from the
// compiler's vector extensions; an instruction set's header adds what those cannot say.
//
// Everything is compiled with -ffp-contract=off: a multiply-add is fused only where fma() is
// written, so an element's value never depends on which loop or thread computed it.
#pragma once

#include <cstdint>
#include <cstring>

#include "ei/config.h"

#define EI_INLINE inline __attribute__((always_inline))
#define EI_NOINLINE __attribute__((noinline))
#define EI_UNROLL _Pragma("GCC unroll 64")

#if defined(EI_ISA_AVX512)
#include "ei/simd/avx512.h"
#elif defined(EI_ISA_AVX2)
#include "ei/simd/avx2.h"
#elif defined(EI_ISA_NEON)
#include "ei/simd/neon.h"
#else
#include "ei/simd/portable.h"
#endif

namespace EI_NAMESPACE {

constexpr int kLanes = sizeof(Vec) / sizeof(float);

constexpr int kCacheLine = 64;

#if defined(EI_ISA_AVX512)
constexpr bool kMasksAreFree = true;
#else
constexpr bool kMasksAreFree = false;
#endif

using IntVec = std::int32_t __attribute__((vector_size(sizeof(Vec))));

#if !defined(EI_ISA_AVX512)
// The first `count` lanes, 0 to kLanes. Memory past them is not touched; loaded lanes there are 0.
EI_INLINE Vec load_first(const float* from, int count) {
  if (count == kLanes) return load(from);
  Vec value{};
  EI_UNROLL
  for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) value[lane] = from[lane];
  }
  return value;
}

EI_INLINE void store_first(float* to, Vec value, int count) {
  if (count == kLanes) return store(to, value);
  EI_UNROLL
  for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) to[lane] = value[lane];
  }
}
#endif

EI_INLINE Vec clamp(Vec value, Vec low, Vec high) { return at_most(at_least(value, low), high); }

}  // namespace EI_NAMESPACE
