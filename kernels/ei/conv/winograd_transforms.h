// The one-dimensional transforms of Winograd's F(2, 3) and F(4, 3).
//
// F(4, 3) evaluates at 0, ±√2, ±1/√2 and infinity, which gives half the rounding error of the
// customary 0, ±1, ±2. F(2, 3) evaluates at 0, ±1 and infinity. Weights are transformed to match.
#pragma once

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

constexpr float kRootTwo = 1.41421356237309505f;

EI_INLINE void transform_input(const Vec (&d)[4], Vec (&to)[4]) {
  to[0] = d[2] - d[0];
  to[1] = d[2] + d[1];
  to[2] = d[2] - d[1];
  to[3] = d[3] - d[1];
}

EI_INLINE void transform_output(const Vec (&m)[4], Vec (&to)[2]) {
  to[0] = m[0] + (m[1] + m[2]);
  to[1] = m[3] + (m[1] - m[2]);
}

EI_INLINE void transform_input(const Vec (&d)[6], Vec (&to)[6]) {
  const Vec far_even = fma(d[2], splat(-0.5f), d[4]), far_odd = fma(d[1], splat(-0.5f), d[3]);
  const Vec near_even = fma(d[2], splat(-2.0f), d[4]), near_odd = fma(d[1], splat(-2.0f), d[3]);
  to[0] = fma(d[2], splat(-2.5f), d[0] + d[4]);
  to[1] = fma(far_odd, splat(kRootTwo), far_even);
  to[2] = fma(far_odd, splat(-kRootTwo), far_even);
  to[3] = fma(near_odd, splat(kRootTwo / 2), near_even);
  to[4] = fma(near_odd, splat(-kRootTwo / 2), near_even);
  to[5] = fma(d[3], splat(-2.5f), d[1] + d[5]);
}

EI_INLINE void transform_output(const Vec (&m)[6], Vec (&to)[4]) {
  const Vec far_even = m[1] + m[2], far_odd = m[1] - m[2];
  const Vec near_even = m[3] + m[4], near_odd = m[3] - m[4];
  to[0] = m[0] + (far_even + near_even);
  to[1] = fma(far_odd, splat(kRootTwo), near_odd * splat(kRootTwo / 2));
  to[2] = fma(far_even, splat(2.0f), near_even * splat(0.5f));
  to[3] = fma(far_odd, splat(2 * kRootTwo), fma(near_odd, splat(kRootTwo / 4), m[5]));
}

}  // namespace EI_NAMESPACE
