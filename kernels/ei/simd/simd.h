// One vector of floats, as wide as the target's. Arithmetic, comparisons and ?: come from the
// compiler's vector extensions; an instruction set's header in ei/isa adds what those cannot say.
//
// Everything is compiled with -ffp-contract=off: a multiply-add is fused only where fma() is
// written, so an element's value never depends on which loop or thread computed it.
#pragma once

#include "ei/simd/base.h"

#if defined(EI_ISA_AVX512)
#include "ei/isa/x86/avx512.h"
#elif defined(EI_ISA_AVX2)
#include "ei/isa/x86/avx2.h"
#elif defined(EI_ISA_NEON)
#include "ei/isa/neon/floats.h"
#else
#include "ei/isa/portable/floats.h"
#endif

namespace EI_NAMESPACE {

constexpr int kLanes = sizeof(Vec) / sizeof(float);
constexpr int kVectorBytes = sizeof(Vec);

using IntVec = VectorOf<std::int32_t, kLanes>::Type;

// For kernels that serve tensors of floats and of halves alike.
template <class T>
using VectorFor = decltype(load(static_cast<const T*>(nullptr)));
template <class T>
constexpr int kLanesOf = kVectorBytes / sizeof(T);

// The first `count` lanes, from none to all. Memory past them is not touched, and loaded lanes
// there are 0. An instruction set with masks has overloads of its own.
template <class T, class Vector = VectorFor<T>>
EI_INLINE Vector load_first(const T* from, int count) {
  if (count == kLanesOf<T>) return load(from);
  Vector value{};
  EI_UNROLL
  for (int lane = 0; lane < kLanesOf<T> - 1; ++lane) {
    if (lane < count) value[lane] = load_as<LaneOf<Vector>>(from + lane);
  }
  return value;
}

template <class T>
EI_INLINE void store_first(T* to, VectorFor<T> value, int count) {
  if (count == kLanesOf<T>) return store(to, value);
  EI_UNROLL
  for (int lane = 0; lane < kLanesOf<T> - 1; ++lane) {
    if (lane < count) store_as<LaneOf<VectorFor<T>>>(to + lane, value[lane]);
  }
}

template <class Vector>
EI_INLINE Vector clamp(Vector value, Vector low, Vector high) {
  return at_most(at_least(value, low), high);
}

// Within two roundings, for finite divisors of at least 1. An instruction set may overload it.
template <class Vector, int Count>
EI_INLINE void divide_quickly(Vector (&values)[Count], const Vector (&divisors)[Count]) {
  EI_UNROLL
  for (int i = 0; i < Count; ++i) values[i] /= divisors[i];
}

// What goes into a clamp, which would make a plausible number of a sum that overflowed its halves.
template <class Vector>
EI_INLINE Vector overflow_to_nan(Vector value) {
  if constexpr (sizeof(LaneOf<Vector>) == sizeof(Half)) {
    return infinity_to_nan(value);
  } else {
    return value;
  }
}

}  // namespace EI_NAMESPACE
