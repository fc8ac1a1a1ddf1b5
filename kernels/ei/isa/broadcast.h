// A microkernel's inner loop where each input is broadcast to every lane as it is loaded.
// ei/gemm/tiles.h says what step() and one() do, and what an Arithmetic has.
#pragma once

#include "ei/simd/base.h"

namespace EI_NAMESPACE {

template <class Arithmetic>
struct BroadcastSteps : Arithmetic {
  using A = Arithmetic;

  template <int Rows, int Vectors>
  static EI_INLINE void one(typename A::Sum (&sums)[Rows][Vectors],
                            const typename A::Operand* (&rows)[Rows], Index at,
                            const typename A::Weight* weights) {
    decltype(A::load_weights(weights)) weight[Vectors];
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      weight[v] = A::load_weights(weights + v * A::kChannels * A::kGroup);
    }
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) A::add_row(sums[r], rows[r] + at, weight);
  }

  template <int Rows, int Vectors>
  static EI_INLINE void step(typename A::Sum (&sums)[Rows][Vectors],
                             const typename A::Operand* (&rows)[Rows], Index& at,
                             const typename A::Weight* weights) {
    EI_UNROLL
    for (int k = 0; k < A::kDepthStep; k += A::kGroup) {
      one(sums, rows, at + k, weights + k * Vectors * A::kChannels);
    }
    at += A::kDepthStep;
  }
};

}  // namespace EI_NAMESPACE
