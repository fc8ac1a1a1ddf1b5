// Copies between two strided views of one shape: layout changes, joins, repeats.
#pragma once

#include "ei/ops/walk.h"

namespace EI_NAMESPACE {

// Fastest with the target's unit stride last and, if it is another axis, the source's before it.
struct Copy {
  const void* source = nullptr;
  void* target = nullptr;
  int element_bytes = 4;  // 1, 2, 4 or 8.
  int rank = 2;           // At least 2.
  AxisLengths shape = {};
  // The target's, then the source's, in elements.
  std::array<Index, 2 * kMaxAxes> strides = {};
};

void run(const Workers& workers, const Copy& op);

}  // namespace EI_NAMESPACE
