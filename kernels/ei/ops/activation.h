// An activation chosen at run time, for kernels that apply one to what they have just written.
#pragma once

#include "ei/gemm/output_rows.h"

namespace EI_NAMESPACE {

// activation_functions.h defines each; alpha and beta are its first and second parameter there.
enum class ActivationKind {
  none,
  clip,
  leaky_relu,
  thresholded_relu,
  shrink,
  sigmoid,
  tanh,
  silu,
  swish,
  hard_sigmoid,
  hard_swish,
  gelu,
  gelu_tanh,
  elu,
  selu,
  celu,
  softplus,
  softsign,
  mish,
};

struct Activation {
  ActivationKind kind = ActivationKind::none;
  float alpha = 0;
  float beta = 0;
};

// In place, on values of type T.
template <class T>
void activate(const Activation& activation, const OutputRows& rows);

template <>
void activate<Half>(const Activation& activation, const OutputRows& rows);

}  // namespace EI_NAMESPACE
