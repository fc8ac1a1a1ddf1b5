// Any CPU that GCC or Clang compiles for. Include ei/simd/simd.h.
#pragma once

#include "ei/isa/broadcast.h"
#include "ei/isa/portable/halves.h"

namespace EI_NAMESPACE {

using Vec = float __attribute__((vector_size(16)));

constexpr int kVectorRegisters = 16;
// Whether loading or storing part of a vector costs no more than the whole.
constexpr bool kMasksAreFree = false;
constexpr bool kFmaRoundsOnce = false;
// A bundle takes the rows and vectors from its profile instead.
constexpr TileShape kUsualFloatTile{4, 2};

// Loads and stores need no alignment.
EI_INLINE Vec load(const float* from) { return load_as<Vec>(from); }
EI_INLINE void store(float* to, Vec value) { store_as(to, value); }
EI_INLINE Vec splat(float value) { return Vec{value, value, value, value}; }

// a * b + sum, rounded once where the CPU can.
EI_INLINE Vec fma(Vec a, Vec b, Vec sum) { return a * b + sum; }

// sum = fma(a, b, sum), for register tiles. Instruction sets write it as assembly, which fixes its
// register and its order: a tile takes nearly every register, and a compiler that is free to move
// these about ends up with accumulators on the stack.
EI_INLINE void add_product(Vec& sum, Vec a, Vec b) { sum = fma(a, b, sum); }

// A NaN in `value` stays a NaN.
EI_INLINE Vec at_least(Vec value, Vec low) { return value < low ? low : value; }
EI_INLINE Vec at_most(Vec value, Vec high) { return value > high ? high : value; }

EI_INLINE Vec sqrt(Vec value) {
  for (int lane = 0; lane < 4; ++lane) value[lane] = __builtin_sqrtf(value[lane]);
  return value;
}

// A vector's worth of halves, exactly, subnormal ones included.
EI_INLINE Vec load_widened(const Half* from) { return widen_halves<Vec>(from); }

// Rounds to nearest, and ties to even. What is too large becomes an infinity.
EI_INLINE void store_narrowed(Half* to, Vec value) { narrow_to_halves(to, value); }

// The inner loop of the float microkernels.
template <class Arithmetic>
using FloatSteps = BroadcastSteps<Arithmetic>;

}  // namespace EI_NAMESPACE
