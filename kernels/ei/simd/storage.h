// Loads and stores for kernels that compute in fp32 on tensors of floats or of halves.
#pragma once

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

// The first `count` lanes, as load_first() has them.
EI_INLINE Vec load_floats(const float* from, int count) { return load_first(from, count); }

EI_INLINE Vec load_floats(const Half* from, int count) {
  if (count == kLanes) return load_widened(from);
  Half halves[kLanes] = {};
  for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) halves[lane] = from[lane];
  }
  return load_widened(halves);
}

EI_INLINE void store_floats(float* to, Vec value, int count) { store_first(to, value, count); }

EI_INLINE void store_floats(Half* to, Vec value, int count) {
  if (count == kLanes) return store_narrowed(to, value);
  Half halves[kLanes];
  store_narrowed(halves, value);
  for (int lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) to[lane] = halves[lane];
  }
}

}  // namespace EI_NAMESPACE
