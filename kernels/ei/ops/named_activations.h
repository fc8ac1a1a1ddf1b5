// What generated code calls each Activation. activation_functions.h has the same names with a
// vector as the first argument.
#pragma once

#include "ei/ops/activation.h"

namespace EI_NAMESPACE {

constexpr Activation relu() { return {ActivationKind::clip, 0, __builtin_inff()}; }
constexpr Activation clip(float low, float high) { return {ActivationKind::clip, low, high}; }
constexpr Activation leaky_relu(float slope) { return {ActivationKind::leaky_relu, slope}; }
constexpr Activation thresholded_relu(float least) {
  return {ActivationKind::thresholded_relu, least};
}
constexpr Activation shrink(float limit, float bias) {
  return {ActivationKind::shrink, limit, bias};
}
constexpr Activation sigmoid() { return {ActivationKind::sigmoid}; }
constexpr Activation tanh() { return {ActivationKind::tanh}; }
constexpr Activation silu() { return {ActivationKind::silu}; }
constexpr Activation swish(float slope) { return {ActivationKind::swish, slope}; }
constexpr Activation hard_sigmoid(float slope, float offset) {
  return {ActivationKind::hard_sigmoid, slope, offset};
}
constexpr Activation hard_swish() { return {ActivationKind::hard_swish}; }
constexpr Activation gelu() { return {ActivationKind::gelu}; }
constexpr Activation gelu_tanh() { return {ActivationKind::gelu_tanh}; }
constexpr Activation elu(float scale) { return {ActivationKind::elu, scale}; }
constexpr Activation selu(float scale, float gain) { return {ActivationKind::selu, scale, gain}; }
constexpr Activation celu(float scale) { return {ActivationKind::celu, scale}; }
constexpr Activation softplus() { return {ActivationKind::softplus}; }
constexpr Activation softsign() { return {ActivationKind::softsign}; }
constexpr Activation mish() { return {ActivationKind::mish}; }

}  // namespace EI_NAMESPACE
