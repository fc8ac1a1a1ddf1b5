// The one-dimensional Winograd transforms, told apart by how many values they take and give.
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

// F(3, 4) has the points of F(4, 3), and so its input transform.
EI_INLINE void transform_output(const Vec (&m)[6], Vec (&to)[3]) {
  const Vec far_even = m[1] + m[2], near_even = m[3] + m[4];
  to[0] = m[0] + (far_even + near_even);
  to[1] = fma(m[1] - m[2], splat(kRootTwo), (m[3] - m[4]) * splat(kRootTwo / 2));
  to[2] = fma(far_even, splat(2.0f), fma(near_even, splat(0.5f), m[5]));
}

// With a stride of two, the outer taps are a filter of two taps over the even inputs: F(2, 2) at
// 0, 1 and infinity, or F(4, 2) at 0, ±1, 1/2 and infinity. The middle tap meets the odd inputs,
// which follow as they are and all take the same weights.
EI_INLINE void transform_input(const Vec (&d)[5], Vec (&to)[5]) {
  to[0] = d[2] - d[0];
  to[1] = d[2];
  to[2] = d[4] - d[2];
  to[3] = d[1];
  to[4] = d[3];
}

EI_INLINE void transform_output(const Vec (&m)[5], Vec (&to)[2]) {
  to[0] = m[0] + (m[1] + m[3]);
  to[1] = m[2] + (m[1] + m[4]);
}

EI_INLINE void transform_input(const Vec (&d)[9], Vec (&to)[9]) {
  const Vec even = fma(d[4], splat(-0.5f), d[6]), odd = fma(d[2], splat(-0.5f), d[4]);
  to[3] = d[6] - d[2];
  to[0] = fma(d[4] - d[0], splat(-0.5f), to[3]);
  to[1] = even + odd;
  to[2] = even - odd;
  to[4] = fma(to[3], splat(-0.5f), d[8] - d[4]);
  EI_UNROLL
  for (int i = 0; i < 4; ++i) to[5 + i] = d[2 * i + 1];
}

EI_INLINE void transform_output(const Vec (&m)[9], Vec (&to)[4]) {
  const Vec even = m[1] + m[2], odd = m[1] - m[2];
  to[0] = (m[0] + m[5]) + (even + m[3]);
  to[1] = fma(m[3], splat(0.5f), odd) + m[6];
  to[2] = fma(m[3], splat(0.25f), even) + m[7];
  to[3] = fma(m[3], splat(0.125f), odd) + (m[4] + m[8]);
}

}  // namespace EI_NAMESPACE
