// A running sum of products, compensated in builds that ask for Kahan summation.
#pragma once

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

#if defined(EI_KAHAN)
constexpr bool kCompensated = true;

struct Sum {
  Vec value, excess;

  EI_INLINE void start(Vec first) {
    value = first;
    excess = Vec{};
  }

  EI_INLINE void add(Vec a, Vec b) {
    const Vec term = fma(a, b, -excess);
    const Vec next = value + term;
    const Vec error = (next - value) - term;
    // Past an infinity the error is NaN, which must not replace the sum.
    excess = next - next == Vec{} ? error : Vec{};
    value = next;
  }
};
#else
constexpr bool kCompensated = false;

struct Sum {
  Vec value;

  EI_INLINE void start(Vec first) { value = first; }
  EI_INLINE void add(Vec a, Vec b) { add_product(value, a, b); }
};
#endif

}  // namespace EI_NAMESPACE
