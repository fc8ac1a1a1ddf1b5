// Sizes as the elements of a tensor, for a model that computes with its own shapes.
#pragma once

#include <array>
#include <cstdint>

#include "ei/runtime/workers.h"

namespace EI_NAMESPACE {

struct WriteSizes {
  std::int64_t* output = nullptr;
  int count = 0;
  std::array<std::int64_t, 32> values{};  // MAX_RANK in generator/limits.py.
};

inline void run(const Workers&, const WriteSizes& op) {
  for (int at = 0; at < op.count; ++at) op.output[at] = op.values[at];
}

}  // namespace EI_NAMESPACE
