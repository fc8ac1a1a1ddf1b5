#include "ei/ops/activation.h"

#include "ei/ops/activation_functions.h"
#include "ei/simd/storage.h"

namespace EI_NAMESPACE {
namespace {

template <class Function>
constexpr bool kTakesSeveral = std::is_invocable_v<Function, Vec (&)[2]>;

template <class T, class Function>
EI_NOINLINE __attribute__((flatten)) void map_rows(const OutputRows& rows, Function function) {
  rows.for_runs<T, false>([=](T* values, const T*, Index count) {
    T* const end = values + (count & -kLanesOf<T>);
    // Several at a time, so that a core has something to do while each waits for its last step.
    constexpr int kCount = std::is_same_v<T, Half> ? 2 : kVectorRegisters / 8;
    if constexpr (std::is_same_v<T, Half> || kTakesSeveral<Function>) {
      for (; end - values >= kCount * kLanesOf<T>; values += kCount * kLanesOf<T>) {
        VectorFor<T> several[kCount];
        EI_UNROLL
        for (int i = 0; i < kCount; ++i) several[i] = load(values + i * kLanesOf<T>);
        if constexpr (kTakesSeveral<Function>) {
          function(several);
        } else {
          EI_UNROLL
          for (int i = 0; i < kCount; ++i) several[i] = function(several[i]);
        }
        EI_UNROLL
        for (int i = 0; i < kCount; ++i) store(values + i * kLanesOf<T>, several[i]);
      }
    }
    for (; values != end; values += kLanesOf<T>) store(values, function(load(values)));
    if (const int rest = count & (kLanesOf<T> - 1)) {
      store_first(values, function(load_first(values, rest)), rest);
    }
  });
}

}  // namespace

template <class T>
void activate(const Activation& activation, const OutputRows& rows) {
  const float alpha = activation.alpha, beta = activation.beta;
  const auto apply = [&](auto function) { map_rows<T>(rows, function); };
  switch (activation.kind) {
    case ActivationKind::none:
      return;
    case ActivationKind::clip:
      return apply([=](Vec x) { return clip(x, alpha, beta); });
    case ActivationKind::leaky_relu:
      return apply([=](Vec x) { return leaky_relu(x, alpha); });
    case ActivationKind::thresholded_relu:
      return apply([=](Vec x) { return thresholded_relu(x, alpha); });
    case ActivationKind::shrink:
      return apply([=](Vec x) { return shrink(x, alpha, beta); });
    case ActivationKind::sigmoid:
      return apply(SigmoidGated<SameGate, false>{});
    case ActivationKind::tanh:
      return apply([](Vec x) { return tanh(x); });
    case ActivationKind::silu:
      return apply(SigmoidGated<SameGate>{});
    case ActivationKind::swish:
      return apply(SigmoidGated<ScaledGate>{{alpha}});
    case ActivationKind::hard_sigmoid:
      return apply([=](Vec x) { return hard_sigmoid(x, alpha, beta); });
    case ActivationKind::hard_swish:
      return apply([](Vec x) { return hard_swish(x); });
    case ActivationKind::gelu:
      return apply([](Vec x) { return gelu(x); });
    case ActivationKind::gelu_tanh:
      return apply(SigmoidGated<GeluGate>{});
    case ActivationKind::elu:
      return apply([=](Vec x) { return elu(x, alpha); });
    case ActivationKind::selu:
      return apply([=](Vec x) { return selu(x, alpha, beta); });
    case ActivationKind::celu:
      return apply([=](Vec x) { return celu(x, alpha); });
    case ActivationKind::softplus:
      return apply([](Vec x) { return softplus(x); });
    case ActivationKind::softsign:
      return apply([](Vec x) { return softsign(x); });
    case ActivationKind::mish:
      return apply([](Vec x) { return mish(x); });
  }
}

template void activate<float>(const Activation&, const OutputRows&);

#if defined(EI_HAS_HALF_ARITHMETIC)
namespace {

void activate_in_floats(const Activation& activation, Half* values, Index count) {
  constexpr int kBatch = 256;
  float floats[kBatch];
  void* const row = floats;
  for (Index first = 0; first < count; first += kBatch, values += kBatch) {
    const auto length = static_cast<int>(min(count - first, kBatch));
    const auto lanes = [=](int at) { return static_cast<int>(min(length - at, kLanes)); };
    for (int at = 0; at < length; at += kLanes) {
      // An infinity is an overflow, which must not come out as a sigmoid's plausible 1.
      const Vec value = load_floats(values + at, lanes(at));
      store(floats + at, fma(value, Vec{}, value));
    }
    activate<float>(activation, {1, &row, nullptr, 0, length});
    for (int at = 0; at < length; at += kLanes)
      store_floats(values + at, load(floats + at), lanes(at));
  }
}

}  // namespace

template <>
void activate<Half>(const Activation& activation, const OutputRows& rows) {
  const auto apply = [&](auto function) { map_rows<Half>(rows, function); };
  switch (activation.kind) {
    case ActivationKind::silu:
      return apply(GatedActivation(kSiluTail));
    case ActivationKind::gelu:
      return apply(GatedActivation(kGeluTail));
    case ActivationKind::gelu_tanh:
      return apply(GatedActivation(kGeluTanhTail));
    case ActivationKind::hard_swish:
      return apply([sixth = splat_as<HalfVec>(1.0f / 6), half = splat_as<HalfVec>(0.5f),
                    one = splat_as<HalfVec>(1)](HalfVec x) {
        return x * clamp(fma(x, sixth, half), HalfVec{}, one);
      });
    case ActivationKind::leaky_relu:
      return apply([slope = splat_as<HalfVec>(activation.alpha)](HalfVec x) {
        return fma(at_most(x, HalfVec{}), slope, at_least(x, HalfVec{}));
      });
    default:
      rows.for_runs<Half, false>([&](Half* values, const Half*, Index count) {
        activate_in_floats(activation, values, count);
      });
  }
}
#endif

}  // namespace EI_NAMESPACE
