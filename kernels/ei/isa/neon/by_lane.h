// A microkernel's inner loop that loads a whole vector of each row's inputs, and multiplies by one
// lane at a time. That takes a fraction of the loads that broadcasting would.
//
// A 6x4 tile has 24 registers of sums, 6 of inputs and 2 of weights:
//
//                 weights   w0 w1 | w0 w1
//   row 0  x0[lane]         s  s  | s  s
//   ...
//   row 5  x5[lane]         s  s  | s  s
#pragma once

#include <utility>

#include "ei/isa/broadcast.h"

namespace EI_NAMESPACE {

// What is left of a run after its whole steps is broadcast.
template <class Arithmetic>
struct LaneSteps : BroadcastSteps<Arithmetic> {
  using A = Arithmetic;
  using Vector = decltype(A::load_weights(nullptr));

  template <int Rows, int Vectors>
  static EI_INLINE void step(typename A::Sum (&sums)[Rows][Vectors],
                             const typename A::Operand* (&rows)[Rows], Index&,
                             const typename A::Weight* weights) {
    Vector inputs[Rows];
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      inputs[r] = load_as<Vector>(rows[r]);
      rows[r] = opaque(rows[r] + A::kDepthStep);
    }
    add_lanes<0>(sums, inputs, weights);
  }

 private:
  template <int Lane, int Rows, int Vectors>
  static EI_INLINE void add_lanes(typename A::Sum (&sums)[Rows][Vectors],
                                  const Vector (&inputs)[Rows], const typename A::Weight* weights) {
    constexpr int kPerVector = A::kChannels * A::kGroup;
    EI_UNROLL
    for (int v = 0; v < Vectors; v += 2) {
      const typename A::Weight* from = weights + (Lane * Vectors + v) * kPerVector;
      const bool paired = v + 1 < Vectors;
      const Vector first = A::load_weights(from);
      const Vector second = paired ? A::load_weights(from + kPerVector) : first;
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) add_product_by_lane<Lane>(sums[r][v], first, inputs[r]);
      if (!paired) break;
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) {
        add_product_by_lane<Lane>(sums[r][(v + 1) % Vectors], second, inputs[r]);
      }
    }
    if constexpr ((Lane + 1) * A::kGroup < A::kDepthStep) {
      add_lanes<Lane + 1>(sums, inputs, weights);
    }
  }
};

}  // namespace EI_NAMESPACE
