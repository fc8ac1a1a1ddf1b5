// A running sum of products, compensated in builds that ask for Kahan summation.
#pragma once

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

#if defined(EI_KAHAN)
constexpr bool kCompensated = true;
#else
constexpr bool kCompensated = false;
#endif

struct CompensatedSum {
  CompensatedSum() = default;
  EI_INLINE CompensatedSum(Vec first) : value(first), excess{} {}
  EI_INLINE operator Vec() const { return value; }

  Vec value, excess;
};

EI_INLINE void add_product(CompensatedSum& sum, Vec a, Vec b) {
  const Vec term = fma(a, b, -sum.excess);
  const Vec next = sum.value + term;
  const Vec error = (next - sum.value) - term;
  // Past an infinity the error is NaN, which must not replace the sum.
  sum.excess = next - next == Vec{} ? error : Vec{};
  sum.value = next;
}

template <class T>
using SumFor =
    std::conditional_t<kCompensated && std::is_same_v<T, float>, CompensatedSum, VectorFor<T>>;

// Adds one input times each vector of weights.
template <class Sum, class T, class Vector, int Vectors>
EI_INLINE void add_products(Sum (&sums)[Vectors], const T* input,
                            const Vector (&weights)[Vectors]) {
  const Vector repeated = splat(*input);
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) add_product(sums[v], repeated, weights[v]);
}

}  // namespace EI_NAMESPACE
