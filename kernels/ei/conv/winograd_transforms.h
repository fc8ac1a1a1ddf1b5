// The one-dimensional Winograd transforms, told apart by how many values they take and give.
//
// F(4, 3) evaluates at 0, ±√2, ±1/√2 and infinity, which gives half the rounding error of the
// customary 0, ±1, ±2. F(2, 3) evaluates at 0, ±1 and infinity. Weights are transformed to match.
#pragma once

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

constexpr float kRootTwo = 1.41421356237309505f;

template <class V>
EI_INLINE void transform_input(const V (&d)[4], V (&to)[4]) {
  to[0] = d[2] - d[0];
  to[1] = d[2] + d[1];
  to[2] = d[2] - d[1];
  to[3] = d[3] - d[1];
}

template <class V>
EI_INLINE void transform_output(const V (&m)[4], V (&to)[2]) {
  to[0] = m[0] + (m[1] + m[2]);
  to[1] = m[3] + (m[1] - m[2]);
}

template <class V>
EI_INLINE void transform_input(const V (&d)[6], V (&to)[6]) {
  const V far_even = fma(d[2], splat_as<V>(-0.5f), d[4]),
          far_odd = fma(d[1], splat_as<V>(-0.5f), d[3]);
  const V near_even = fma(d[2], splat_as<V>(-2.0f), d[4]),
          near_odd = fma(d[1], splat_as<V>(-2.0f), d[3]);
  to[0] = fma(d[2], splat_as<V>(-2.5f), d[0] + d[4]);
  to[1] = fma(far_odd, splat_as<V>(kRootTwo), far_even);
  to[2] = fma(far_odd, splat_as<V>(-kRootTwo), far_even);
  to[3] = fma(near_odd, splat_as<V>(kRootTwo / 2), near_even);
  to[4] = fma(near_odd, splat_as<V>(-kRootTwo / 2), near_even);
  to[5] = fma(d[3], splat_as<V>(-2.5f), d[1] + d[5]);
}

template <class V>
EI_INLINE void transform_output(const V (&m)[6], V (&to)[4]) {
  const V far_even = m[1] + m[2], far_odd = m[1] - m[2];
  const V near_even = m[3] + m[4], near_odd = m[3] - m[4];
  to[0] = m[0] + (far_even + near_even);
  to[1] = fma(far_odd, splat_as<V>(kRootTwo), near_odd * splat_as<V>(kRootTwo / 2));
  to[2] = fma(far_even, splat_as<V>(2.0f), near_even * splat_as<V>(0.5f));
  to[3] = fma(far_odd, splat_as<V>(2 * kRootTwo), fma(near_odd, splat_as<V>(kRootTwo / 4), m[5]));
}

// F(3, 4) has the points of F(4, 3), and so its input transform.
template <class V>
EI_INLINE void transform_output(const V (&m)[6], V (&to)[3]) {
  const V far_even = m[1] + m[2], near_even = m[3] + m[4];
  to[0] = m[0] + (far_even + near_even);
  to[1] = fma(m[1] - m[2], splat_as<V>(kRootTwo), (m[3] - m[4]) * splat_as<V>(kRootTwo / 2));
  to[2] = fma(far_even, splat_as<V>(2.0f), fma(near_even, splat_as<V>(0.5f), m[5]));
}

// With a stride of two, the outer taps are a filter of two taps over the even inputs: F(2, 2) at
// 0, 1 and infinity, or F(4, 2) at 0, ±1, 1/2 and infinity. The middle tap meets the odd inputs,
// which follow as they are and all take the same weights.
template <class V>
EI_INLINE void transform_input(const V (&d)[5], V (&to)[5]) {
  to[0] = d[2] - d[0];
  to[1] = d[2];
  to[2] = d[4] - d[2];
  to[3] = d[1];
  to[4] = d[3];
}

template <class V>
EI_INLINE void transform_output(const V (&m)[5], V (&to)[2]) {
  to[0] = m[0] + (m[1] + m[3]);
  to[1] = m[2] + (m[1] + m[4]);
}

template <class V>
EI_INLINE void transform_input(const V (&d)[9], V (&to)[9]) {
  const V even = fma(d[4], splat_as<V>(-0.5f), d[6]), odd = fma(d[2], splat_as<V>(-0.5f), d[4]);
  to[3] = d[6] - d[2];
  to[0] = fma(d[4] - d[0], splat_as<V>(-0.5f), to[3]);
  to[1] = even + odd;
  to[2] = even - odd;
  to[4] = fma(to[3], splat_as<V>(-0.5f), d[8] - d[4]);
  EI_UNROLL
  for (int i = 0; i < 4; ++i) to[5 + i] = d[2 * i + 1];
}

template <class V>
EI_INLINE void transform_output(const V (&m)[9], V (&to)[4]) {
  const V even = m[1] + m[2], odd = m[1] - m[2];
  to[0] = (m[0] + m[5]) + (even + m[3]);
  to[1] = fma(m[3], splat_as<V>(0.5f), odd) + m[6];
  to[2] = fma(m[3], splat_as<V>(0.25f), even) + m[7];
  to[3] = fma(m[3], splat_as<V>(0.125f), odd) + (m[4] + m[8]);
}

}  // namespace EI_NAMESPACE
