#include "ei/ops/activation.h"

#include "ei/ops/activation_functions.h"

namespace EI_NAMESPACE {
namespace {

template <class T, class Function>
EI_NOINLINE __attribute__((flatten)) void map_rows(const OutputRows& rows, Function function) {
  rows.for_runs<T, false>([=](T* values, const T*, Index count) {
    T* const end = values + (count & -kLanesOf<T>);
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
      return apply([](Vec x) { return sigmoid(x); });
    case ActivationKind::tanh:
      return apply([](Vec x) { return tanh(x); });
    case ActivationKind::silu:
      return apply([](Vec x) { return silu(x); });
    case ActivationKind::swish:
      return apply([=](Vec x) { return swish(x, alpha); });
    case ActivationKind::hard_sigmoid:
      return apply([=](Vec x) { return hard_sigmoid(x, alpha, beta); });
    case ActivationKind::hard_swish:
      return apply([](Vec x) { return hard_swish(x); });
    case ActivationKind::gelu:
      return apply([](Vec x) { return gelu(x); });
    case ActivationKind::gelu_tanh:
      return apply([](Vec x) { return gelu_tanh(x); });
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

}  // namespace EI_NAMESPACE
