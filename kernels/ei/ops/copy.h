// Copies between two strided views of one shape: layout changes, joins, repeats.
#pragma once

#include "ei/ops/blocks.h"

namespace EI_NAMESPACE {

// Fastest with the target's unit stride last and, if it is another axis, the source's before it.
struct Copy {
  const void* source = nullptr;
  void* target = nullptr;
  int element_bytes = 4;    // 1, 2, 4 or 8.
  Axes<kMaxOperands> axes;  // Target, source.
};

void run(const Workers& workers, const Copy& op);

}  // namespace EI_NAMESPACE
