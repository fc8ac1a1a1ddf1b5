#include "ei/ops/activation.h"

#include "ei/ops/activation_functions.h"

namespace EI_NAMESPACE {
namespace {

template <class Function>
EI_NOINLINE __attribute__((flatten)) void map_rows(float* const* rows, int row_count, Index offset,
                                                   int count, Function function) {
  const int whole = count - count % kLanes;
  for (int row = 0; row < row_count; ++row) {
    float* values = rows[row] + offset;
    for (int at = 0; at < whole; at += kLanes) store(values + at, function(load(values + at)));
  }
  if (whole == count) return;
  for (int row = 0; row < row_count; ++row) {
    float* rest = rows[row] + offset + whole;
    store_first(rest, function(load_first(rest, count - whole)), count - whole);
  }
}

}  // namespace

void activate(const Activation& activation, float* const* rows, int row_count, Index offset,
              int count) {
  const float alpha = activation.alpha, beta = activation.beta;
  const auto apply = [=](auto function) { map_rows(rows, row_count, offset, count, function); };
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

}  // namespace EI_NAMESPACE
