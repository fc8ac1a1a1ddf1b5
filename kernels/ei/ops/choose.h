// The condition of an If becomes a size, 1 or 0, by which the layers of one branch are skipped.
#pragma once

#include "ei/runtime/call_frame.h"

namespace EI_NAMESPACE {

struct Choose {
  const std::uint8_t* condition = nullptr;
  int size = 0;
};

inline void run(const runtime::CallFrame& frame, const Choose& op) {
  frame.found(op.size, *op.condition != 0);
}

}  // namespace EI_NAMESPACE
