// What elementwise formulas are made of. No input makes one trap or reach undefined behaviour.
#pragma once

#include <limits>
#include <type_traits>

#include "ei/ops/activation_functions.h"

namespace EI_NAMESPACE {

// For the rare functions, which come from the C library.
template <class Function>
EI_INLINE Vec each_lane(Vec x, Vec y, Function function) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = function(x[lane], y[lane]);
  return x;
}

#define EI_FROM_LIBRARY(name)                                                      \
  inline Vec name(Vec x) {                                                         \
    return each_lane(x, x, [](float a, float) { return __builtin_##name##f(a); }); \
  }
EI_FROM_LIBRARY(sin)
EI_FROM_LIBRARY(cos)
EI_FROM_LIBRARY(tan)
EI_FROM_LIBRARY(asin)
EI_FROM_LIBRARY(acos)
EI_FROM_LIBRARY(atan)
EI_FROM_LIBRARY(sinh)
EI_FROM_LIBRARY(cosh)
EI_FROM_LIBRARY(asinh)
EI_FROM_LIBRARY(acosh)
EI_FROM_LIBRARY(atanh)
#undef EI_FROM_LIBRARY

// Functions, since compilers warn of `x == x`, which a model may well ask for.
template <class T>
EI_INLINE auto is_equal(T a, T b) {
  return a == b;
}

template <class T>
EI_INLINE auto is_less(T a, T b) {
  return a < b;
}

template <class T>
EI_INLINE auto is_at_most(T a, T b) {
  return a <= b;
}

// A NaN on either side gives NaN.
EI_INLINE Vec maximum(Vec a, Vec b) { return b != b ? b : at_least(a, b); }
EI_INLINE Vec minimum(Vec a, Vec b) { return b != b ? b : at_most(a, b); }
EI_INLINE Vec sign(Vec x) { return x > Vec{} ? splat(1.0f) : (x < Vec{} ? splat(-1.0f) : x); }

// With the sign of `a`.
inline Vec truncated_remainder(Vec a, Vec b) {
  return each_lane(a, b, [](float x, float y) { return __builtin_fmodf(x, y); });
}

// With the sign of `b`.
inline Vec floored_remainder(Vec a, Vec b) {
  const Vec rest = truncated_remainder(a, b);
  const Vec moved = (rest < Vec{}) != (b < Vec{}) ? rest + b : rest;
  return rest == Vec{} ? with_sign_of(rest, b) : moved;
}

inline double truncated_remainder(double a, double b) { return __builtin_fmod(a, b); }

inline double floored_remainder(double a, double b) {
  const double rest = truncated_remainder(a, b);
  return rest == 0 ? __builtin_copysign(rest, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

EI_NOINLINE inline Vec power(Vec base, Vec exponent) {
  return each_lane(base, exponent, [](float x, float y) { return __builtin_powf(x, y); });
}

// Chosen here and not in the plan, since an exponent may be a trained weight.
EI_INLINE Vec power(Vec base, float exponent) {
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (exponent == 1) return base;
  if (exponent == -1) return 1.0f / base;
  if (exponent == 0.5f) return base == splat(-kInfinity) ? -base : sqrt(base) + 0.0f;
  return power(base, splat(exponent));
}

// Integers wrap around.
template <class T>
EI_INLINE T add(T a, T b) {
  return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}

template <class T>
EI_INLINE T subtract(T a, T b) {
  return static_cast<T>(static_cast<std::uint64_t>(a) - static_cast<std::uint64_t>(b));
}

template <class T>
EI_INLINE T multiply_integers(T a, T b) {
  return static_cast<T>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

template <class T>
EI_INLINE T negate(T a) {
  return subtract(T{0}, a);
}

template <class T>
EI_INLINE bool is_negative(T a) {
  if constexpr (std::is_signed_v<T>) return a < 0;
  return false;
}

// Rounds towards zero. Division by zero gives 0, and so do the remainders.
template <class T>
EI_INLINE T divide(T a, T b) {
  if (is_negative(b) && negate(b) == 1) return negate(a);
  return b == 0 ? T{0} : static_cast<T>(a / b);
}

template <class T>
EI_INLINE T truncated_remainder(T a, T b) {
  return b == 0 ? T{0} : subtract(a, multiply_integers(divide(a, b), b));
}

template <class T>
EI_INLINE T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest != 0 && is_negative(rest) != is_negative(b) ? add(rest, b) : rest;
}

// A shift by the type's width or more, or by a negative count, moves every bit out.
template <class T>
EI_INLINE T shift_left(T a, T count) {
  if (static_cast<std::uint64_t>(count) >= 8 * sizeof(T)) return 0;
  return static_cast<T>(static_cast<std::uint64_t>(a) << count);
}

template <class T>
EI_INLINE T shift_right(T a, T count) {
  if (static_cast<std::uint64_t>(count) >= 8 * sizeof(T)) return is_negative(a) ? ~T{0} : 0;
  return static_cast<T>(a >> count);
}

// Rounds towards zero. ONNX leaves the rest open: NaN gives 0, what does not fit 32 or 64 bits
// saturates, and narrower types are the low bits of the 32.
template <class T>
EI_INLINE T to_integer(double value) {
  using Wide = std::conditional_t<sizeof(T) >= 4, T, std::int32_t>;
  constexpr Wide kLeast = std::numeric_limits<Wide>::min();
  if (value != value) return 0;
  if (value <= static_cast<double>(kLeast)) return static_cast<T>(kLeast);
  if (value >= static_cast<double>(~kLeast)) return static_cast<T>(~kLeast);
  return static_cast<T>(static_cast<Wide>(value));
}

template <class T, class Exponent>
inline T integer_power(T base, Exponent exponent) {
  if constexpr (std::is_integral_v<Exponent>) {
    if (!is_negative(exponent)) {
      T result = 1;
      for (; exponent != 0; exponent >>= 1, base = multiply_integers(base, base)) {
        if (exponent & 1) result = multiply_integers(result, base);
      }
      return result;
    }
  }
  return to_integer<T>(__builtin_pow(static_cast<double>(base), static_cast<double>(exponent)));
}

// ONNX's QuantizeLinear. It leaves NaN open, which gives the least value, as in ONNX Runtime.
template <class T>
EI_INLINE Vec quantize(Vec x, Vec scale, Vec zero_point) {
  const Vec shift = splat(0x1.8p23f);  // Adding it rounds, with halves to the even neighbour.
  const Vec steps = ((x / scale + shift) - shift) + zero_point;
  const Vec least = splat(std::numeric_limits<T>::min());
  return at_most(steps > least ? steps : least, splat(std::numeric_limits<T>::max()));
}

}  // namespace EI_NAMESPACE
