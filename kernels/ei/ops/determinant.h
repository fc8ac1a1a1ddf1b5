// The determinant of each of some dense square matrices.
#pragma once

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

struct Determinant {
  const float* input = nullptr;
  float* output = nullptr;
  Index count = 0, size = 0;
};

// One matrix, in double precision.
inline Index scratch_bytes(const Determinant& op) {
  return Index{sizeof(double)} * op.size * op.size;
}

void run(const Workers& workers, const Determinant& op);

}  // namespace EI_NAMESPACE
