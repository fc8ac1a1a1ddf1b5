// A row of indices for each element of a dense mask that is true.
#pragma once

#include <array>
#include <cstdint>

#include "ei/runtime/call_frame.h"

namespace EI_NAMESPACE {

struct NonZero {
  const std::uint8_t* mask = nullptr;
  std::int64_t* output = nullptr;
  Index room = 0;  // In rows.
  int size = 0;    // Which size counts the rows.
  int rank = 0;
  std::array<Index, 32> shape{};  // MAX_RANK in generator/limits.py.
};

inline void run(const runtime::CallFrame& frame, const NonZero& op) {
  Index elements = 1, count = 0;
  for (int axis = 0; axis < op.rank; ++axis) elements *= op.shape[axis];
  for (Index at = 0; at < elements; ++at) {
    if (!op.mask[at] || count++ >= op.room) continue;
    std::int64_t* row = op.output + (count - 1) * op.rank;
    Index rest = at;
    for (int axis = op.rank - 1; axis > 0; rest /= op.shape[axis--]) {
      row[axis] = rest % op.shape[axis];
    }
    row[0] = rest;
  }
  frame.found(op.size, count);
}

}  // namespace EI_NAMESPACE
