// Float reductions and global pools.
#pragma once

#include "ei/ops/reduction.h"

namespace EI_NAMESPACE {

struct Reduce : ReduceOperands<float> {
  Index width = 1;  // One more kept axis, contiguous in the input and the output.
};

void run(const Workers& workers, const Reduce& op);

}  // namespace EI_NAMESPACE
