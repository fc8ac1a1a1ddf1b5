// Functions of a vector of floats, good to a few units in the last place. NaN gives NaN.
#pragma once

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

constexpr float kInfinity = __builtin_inff();

EI_INLINE IntVec bits_of(Vec value) { return reinterpret_cast<IntVec>(value); }
EI_INLINE Vec from_bits(IntVec bits) { return reinterpret_cast<Vec>(bits); }

EI_INLINE Vec abs(Vec x) { return from_bits(bits_of(x) & INT32_MAX); }

EI_INLINE Vec with_sign_of(Vec magnitude, Vec sign) {
  return from_bits((bits_of(magnitude) & INT32_MAX) | (bits_of(sign) & INT32_MIN));
}

// Halves go to the even neighbour.
EI_INLINE Vec round(Vec x) {
  const Vec whole = splat(0x1p23f);  // From here up every float is an integer.
  return abs(x) < whole ? with_sign_of((abs(x) + whole) - whole, x) : x;
}

EI_INLINE Vec floor(Vec x) { return round(x) > x ? round(x) - 1.0f : round(x); }
EI_INLINE Vec ceil(Vec x) { return -floor(-x); }

// Coefficients from the highest power down.
template <class... Rest>
EI_INLINE Vec polynomial(Vec x, float first, Rest... rest) {
  Vec sum = splat(first);
  ((sum = fma(sum, x, splat(rest))), ...);
  return sum;
}

namespace math_detail {

// The high part has so few bits that its product with an exponent is exact.
constexpr float kLn2High = 0.693145751953125f;
constexpr float kLn2Low = 1.42860682e-6f;

// e^x = 2^exponent * (1 + fraction).
struct Power {
  IntVec exponent;
  Vec fraction;
};

EI_INLINE Power split_power(Vec x) {
  const Vec shift = splat(0x1.8p23f);  // Adding it leaves the nearest integer in the low bits.
  const Vec shifted = fma(x, splat(1.44269504f), shift);
  const Vec n = shifted - shift;
  const Vec r = fma(n, splat(-kLn2Low), fma(n, splat(-kLn2High), x));
  // Minimax for (e^r - 1 - r) / r^2 where |r| <= ln(2) / 2.
  const Vec tail =
      polynomial(r, 0.00138825155f, 0.00836653821f, 0.0416672006f, 0.166665435f, 0.49999997f);
  return {(bits_of(shifted) & 0x7fffff) - 0x400000, fma(r * r, tail, r)};
}

// -127 gives 0 and 128 gives infinity.
EI_INLINE Vec two_to(IntVec exponent) {
  using Unsigned = std::uint32_t __attribute__((vector_size(sizeof(Vec))));
  return reinterpret_cast<Vec>(reinterpret_cast<Unsigned>(exponent + 127) << 23);
}

// log(erfc(a)) for a from 0 to 4.2; minimax, weighted by the error in erf.
EI_INLINE Vec log_erfc(Vec a) {
  return a * polynomial(a, -2.3593695e-05f, 0.000263509573f, -0.000948851288f, -0.000575076148f,
                        0.0195415746f, -0.102873407f, -0.636610925f, -1.12837934f);
}

// Adding this leaves the nearest integer in the low bits, as a float's exponent field has it.
constexpr float kExponentShift = 0x1.8p23f + 127;
// After the shift, minimax for e^-r where |r| <= ln(2) / 2.
inline constexpr Vec kSigmoidAddends[] = {Vec{} + kExponentShift, Vec{} + 0.0418983921f,
                                          Vec{} - 0.166676402f,   Vec{} + 0.499991447f,
                                          Vec{} - 0.999999702f,   Vec{} + 1.0f};

}  // namespace math_detail

EI_INLINE Vec exp(Vec x) {
  using namespace math_detail;
  const Power power = split_power(clamp(x, splat(-104.0f), splat(89.0f)));
  // Two factors reach both ends of the range, subnormal results included.
  const IntVec half = power.exponent >> 1;
  return (power.fraction + 1.0f) * two_to(half) * two_to(power.exponent - half);
}

// Cheaper than exp, and as exact from -87 to 88; 0 or infinity a little early beyond that.
EI_INLINE Vec exp_of_normal(Vec x) {
  using namespace math_detail;
  const Power power = split_power(clamp(x, splat(-88.0f), splat(89.0f)));
  return (power.fraction + 1.0f) * two_to(power.exponent);
}

// values *= sigmoid(gates), to within four roundings.
//
// Each step waits for the last, and no core looks far enough ahead to overlap whole turns of a
// loop. So several vectors take each step together.
template <int Count>
EI_INLINE void gate_by_sigmoid(Vec (&values)[Count], const Vec (&gates)[Count]) {
  using namespace math_detail;
  using Unsigned = VectorOf<std::uint32_t, kLanes>::Type;
  // A multiply-add overwrites its addend, and a load is cheaper than a copy in a vector pipe.
  const Vec* addends = kSigmoidAddends;
  const auto addend = [&](int index)
                          EI_INLINE_LAMBDA { return (addends = reloaded(addends))[index]; };
  const auto each = [](const auto& step) EI_INLINE_LAMBDA {
    EI_UNROLL
    for (int i = 0; i < Count; ++i) step(i);
  };
  Vec r[Count], shifted[Count], sum[Count];
  // At -88 the divisor is 2^127, whose reciprocal is flushed to 0.
  each([&](int i) { r[i] = clamp(gates[i], splat(-88.0f), splat(87.0f)); });
  each([&](int i) { shifted[i] = fma(r[i], splat(-1.44269504f), addend(0)); });
  each([&](int i) { sum[i] = shifted[i] - kExponentShift; });
  if constexpr (kFmaRoundsOnce) {
    each([&](int i) { r[i] = fma(sum[i], splat(0.693147181f), r[i]); });
  } else {
    // The first part of ln(2) is short enough for its product to be exact.
    each([&](int i) { r[i] = (sum[i] * 0.693359375f + r[i]) - sum[i] * 2.12194440e-4f; });
  }
  each([&](int i) { sum[i] = fma(splat(-0.00829022937f), r[i], addend(1)); });
  EI_UNROLL
  for (int index = 2; index < 6; ++index) {
    each([&](int i) { sum[i] = fma(sum[i], r[i], addend(index)); });
  }
  each([&](int i) {
    const auto power = reinterpret_cast<Vec>(reinterpret_cast<Unsigned>(shifted[i]) << 23);
    sum[i] = fma(sum[i], power, addend(5));
  });
  divide_quickly(values, sum);
}

// e^x - 1 with no cancellation near 0, for x below 88.
EI_INLINE Vec expm1(Vec x) {
  using namespace math_detail;
  const Power power = split_power(clamp(x, splat(-87.0f), splat(88.0f)));
  const Vec scale = two_to(power.exponent);
  return fma(power.fraction, scale, scale - 1.0f);
}

EI_INLINE Vec log(Vec x) {
  using namespace math_detail;
  const IntVec subnormal = x < splat(0x1p-126f);
  const IntVec bits = bits_of(subnormal ? x * 0x1p23f : x) & INT32_MAX;
  // x = 2^n * m, where m is within a factor of sqrt(2) of 1.
  constexpr std::int32_t kRootOfHalf = 0x3f3504f3;
  const IntVec above = bits - kRootOfHalf;
  const Vec n = __builtin_convertvector((above >> 23) - (subnormal & 23), Vec);
  const Vec f = from_bits((above & 0x7fffff) + kRootOfHalf) - 1.0f;
  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const Vec s = f / (f + 2.0f);
  const Vec series = s * s * polynomial(s * s, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3);
  const Vec result = fma(n, splat(kLn2High), fma(n, splat(kLn2Low), fma(s, series - f, f)));
  const Vec otherwise = x == Vec{} ? splat(-kInfinity) : splat(__builtin_nanf(""));
  return x > Vec{} ? (x < splat(kInfinity) ? result : x) : otherwise;
}

// log(1 + x) with no cancellation near 0, for finite x above -1.
EI_INLINE Vec log1p(Vec x) {
  const Vec sum = x + 1.0f;
  return log(sum) + (x - (sum - 1.0f)) / sum;
}

EI_INLINE Vec tanh(Vec x) {
  const Vec grown = expm1(at_most(abs(x), splat(10.0f)) * 2.0f);
  return with_sign_of(grown / (grown + 2.0f), x);
}

EI_INLINE Vec erf(Vec x) {
  return with_sign_of(expm1(math_detail::log_erfc(at_most(abs(x), splat(4.2f)))), x);
}

// The standard normal distribution function, to within 1e-7.
EI_INLINE Vec normal_cdf(Vec x) {
  using namespace math_detail;
  const Vec a = abs(x) * 0.707106781f;
  const Power power = split_power(log_erfc(at_most(a, splat(4.2f))));
  const Vec tail = a > splat(4.2f) ? Vec{} : (power.fraction + 1.0f) * two_to(power.exponent - 1);
  return x > Vec{} ? 1.0f - tail : tail;
}

}  // namespace EI_NAMESPACE
