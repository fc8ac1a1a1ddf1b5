// A range whose ends are known only at run time.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "ei/runtime/call_frame.h"

namespace EI_NAMESPACE {

template <class T>
struct RangeFromData {
  const T *start = nullptr, *limit = nullptr, *step = nullptr;
  T* output = nullptr;
  Index room = 0;
  int size = 0;  // Which size counts the values.
};

template <class T>
void run(const runtime::CallFrame& frame, const RangeFromData<T>& op) {
  // Integers must not overflow, and floats must round as they do in the specification.
  using Wide = std::conditional_t<std::is_integral_v<T>, double, T>;
  const auto span =
      static_cast<double>(static_cast<Wide>(*op.limit) - static_cast<Wide>(*op.start));
  // A step of 0, or a NaN, passes any bound.
  constexpr double kEndless = 1e18;
  const double steps = *op.step != 0 ? std::ceil(span / static_cast<double>(*op.step)) : kEndless;
  const auto count = static_cast<std::int64_t>(steps <= 0         ? 0
                                               : steps < kEndless ? steps
                                                                  : kEndless);
  for (Index at = 0; at < count && count <= op.room; ++at) {
    op.output[at] = at ? static_cast<T>(op.output[at - 1] + *op.step) : *op.start;
  }
  frame.found(op.size, count);
}

}  // namespace EI_NAMESPACE
