// What the float and the integer reductions share.
#pragma once

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

enum class Reduction { sum, mean, max, min, product, sum_square, l1, l2, log_sum, log_sum_exp };

template <class T, class Result = T>
struct ReduceOperands {
  Reduction kind = Reduction::sum;
  const T* input = nullptr;
  Result* output = nullptr;
  Axes<2> kept;  // Input, output.
  // Each result comes from a line of `length` elements, `step` apart, at each index of `reduced`.
  Axes<1> reduced;
  Index length = 1, step = 1;

  Index terms() const { return reduced.count() * length; }
};

}  // namespace EI_NAMESPACE
