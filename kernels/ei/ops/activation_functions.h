// Each activation as a function of one vector, named as its ActivationKind.
#pragma once

#include "ei/ops/math.h"

namespace EI_NAMESPACE {

EI_INLINE Vec clip(Vec x, float low, float high) { return clamp(x, splat(low), splat(high)); }
EI_INLINE Vec leaky_relu(Vec x, float slope) { return x < Vec{} ? x * slope : x; }
EI_INLINE Vec thresholded_relu(Vec x, float least) { return x > splat(least) ? x : Vec{}; }

EI_INLINE Vec shrink(Vec x, float limit, float bias) {
  return x < splat(-limit) ? x + bias : (x > splat(limit) ? x - bias : Vec{});
}

// x * sigmoid(gate(x)), or without the first factor, of one vector or of several in place.
template <class Gate, bool TimesInput = true>
struct SigmoidGated {
  Gate gate;

  template <int Count>
  EI_INLINE void operator()(Vec (&values)[Count]) const {
    Vec gates[Count];
    EI_UNROLL
    for (int i = 0; i < Count; ++i) {
      gates[i] = gate(values[i]);
      if (!TimesInput) values[i] = splat(1.0f);
    }
    gate_by_sigmoid(values, gates);
  }

  EI_INLINE Vec operator()(Vec x) const {
    Vec values[] = {x};
    (*this)(values);
    return values[0];
  }
};

struct SameGate {
  EI_INLINE Vec operator()(Vec x) const { return x; }
};

struct ScaledGate {
  float slope;
  EI_INLINE Vec operator()(Vec x) const { return x * slope; }
};

// (1 + tanh(u)) / 2 is sigmoid(2 u).
struct GeluGate {
  static constexpr float kScale = 2 * 0.797884561f;
  EI_INLINE Vec operator()(Vec x) const {
    return x * polynomial(x * x, kScale * 0.044715f, kScale);
  }
};

EI_INLINE Vec sigmoid(Vec x) { return SigmoidGated<SameGate, false>{}(x); }
EI_INLINE Vec silu(Vec x) { return SigmoidGated<SameGate>{}(x); }
EI_INLINE Vec gelu_tanh(Vec x) { return SigmoidGated<GeluGate>{}(x); }
EI_INLINE Vec swish(Vec x, float slope) { return SigmoidGated<ScaledGate>{{slope}}(x); }

EI_INLINE Vec hard_sigmoid(Vec x, float slope, float offset) {
  return clip(fma(x, splat(slope), splat(offset)), 0.0f, 1.0f);
}

EI_INLINE Vec hard_swish(Vec x) { return x * hard_sigmoid(x, 1.0f / 6, 0.5f); }
EI_INLINE Vec gelu(Vec x) { return x * normal_cdf(x); }

EI_INLINE Vec elu(Vec x, float scale) { return x < Vec{} ? expm1(x) * scale : x; }
EI_INLINE Vec selu(Vec x, float scale, float gain) { return elu(x, scale) * gain; }
EI_INLINE Vec celu(Vec x, float scale) { return x < Vec{} ? expm1(x / scale) * scale : x; }
EI_INLINE Vec softplus(Vec x) { return at_least(x, Vec{}) + log1p(exp_of_normal(-abs(x))); }
EI_INLINE Vec softsign(Vec x) { return x / (abs(x) + 1.0f); }

// With e = exp(x), tanh(log(1 + e)) is n / (n + 2) where n = e (e + 2).
EI_INLINE Vec mish(Vec x) {
  const Vec e = exp_of_normal(at_most(x, splat(20.0f)));
  const Vec n = e * (e + 2.0f);
  return x * (n / (n + 2.0f));
}

}  // namespace EI_NAMESPACE
