// Float reductions and global pools.
#pragma once

#include "ei/ops/reduction.h"

namespace EI_NAMESPACE {

template <class T>
struct ReduceToFloats : ReduceOperands<T, float> {
  Index width = 1;  // One more kept axis, contiguous in the input and the output.
};

using Reduce = ReduceToFloats<float>;
// It computes in fp32, and the kind must be the mean.
using MeanOfHalves = ReduceToFloats<Half>;

void run(const Workers& workers, const Reduce& op);
void run(const Workers& workers, const MeanOfHalves& op);

}  // namespace EI_NAMESPACE
