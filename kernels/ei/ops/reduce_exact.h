// Reductions of integers and booleans. Sums and products wrap around.
#pragma once

#include <cstdint>
#include <limits>

#include "ei/ops/reduction.h"

namespace EI_NAMESPACE {

template <class T>
struct ReduceExact : ReduceOperands<T> {};

template <class T>
T reduce_exactly(const ReduceExact<T>& op, const T* from) {
  using Wide = std::int64_t;
  const auto fold = [&](Wide total, auto merge) {
    for (Index line = 0, lines = op.reduced.count(); line < lines; ++line) {
      const T* values = from + op.reduced.at(line)[0];
      for (Index i = 0; i < op.length; ++i) {
        total = static_cast<Wide>(merge(total, Wide{values[i * op.step]}));
      }
    }
    return total;
  };
  // Unsigned, because signed overflow is undefined.
  const auto bits = [](Wide value) { return static_cast<std::uint64_t>(value); };
  const auto add = [&](Wide a, Wide b) { return bits(a) + bits(b); };
  const auto add_square = [&](Wide a, Wide b) { return bits(a) + bits(b) * bits(b); };
  Wide result = 0;
  switch (op.kind) {
    case Reduction::max:
      result = fold(std::numeric_limits<T>::min(), [](Wide a, Wide b) { return a > b ? a : b; });
      break;
    case Reduction::min:
      result = fold(std::numeric_limits<T>::max(), [](Wide a, Wide b) { return a < b ? a : b; });
      break;
    case Reduction::product:
      result = fold(1, [&](Wide a, Wide b) { return bits(a) * bits(b); });
      break;
    case Reduction::l1:
      result = fold(0, [&](Wide a, Wide b) { return bits(a) + (b < 0 ? -bits(b) : bits(b)); });
      break;
    case Reduction::sum_square:
      result = fold(0, add_square);
      break;
    case Reduction::l2:
      result = static_cast<Wide>(__builtin_sqrt(static_cast<double>(bits(fold(0, add_square)))));
      break;
    case Reduction::mean:
      result = fold(0, add) / max(op.terms(), 1);
      break;
    default:
      result = fold(0, add);
  }
  return static_cast<T>(result);
}

template <class T>
void run(const Workers& workers, const ReduceExact<T>& op) {
  for_each_line(workers, op.kept, op.terms(), [&](Offsets<2> at, std::byte*) {
    op.output[at[1]] = reduce_exactly(op, op.input + at[0]);
  });
}

}  // namespace EI_NAMESPACE
