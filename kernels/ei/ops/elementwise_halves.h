// A formula that computes in halves, on rows of contiguous halves.
#pragma once

#include "ei/ops/elementwise.h"

#if defined(EI_HAS_HALF_ARITHMETIC)

namespace EI_NAMESPACE {

// The formula takes HalfLanes.
struct HalfElementwise : ElementwiseOperands {};

struct HalfLanes : Element {
  static constexpr int kWidth = kLanesOf<Half>;
  int count;

  EI_INLINE HalfVec contiguous_halves(int input) const {
    return load_first(row<Half>(input) + column, count);
  }

  EI_INLINE void put_halves(HalfVec value) const {
    store_first(static_cast<Half*>(output) + starts[0] + column, value, count);
  }
};

template <class Formula>
void run(const Workers& workers, const HalfElementwise& op, const Formula& formula) {
  elementwise_detail::run_blocks<HalfLanes>(workers, op, formula);
}

}  // namespace EI_NAMESPACE

#endif
