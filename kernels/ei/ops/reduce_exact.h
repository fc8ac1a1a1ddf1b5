// Reductions of integers, booleans and doubles. Integer sums and products wrap around.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "ei/ops/reduction.h"

namespace EI_NAMESPACE {

template <class T>
struct ReduceExact : ReduceOperands<T> {};

template <class T>
T reduce_exactly(const ReduceExact<T>& op, const T* from) {
  using Limits = std::numeric_limits<T>;
  // Unsigned, because signed overflow is undefined.
  using Bits = std::conditional_t<Limits::is_integer, std::uint64_t, T>;
  using Wide = std::conditional_t<Limits::is_integer && Limits::is_signed, std::int64_t, Bits>;
  const auto fold = [&](Wide total, auto merge) {
    for (Index line = 0, lines = op.reduced.count(); line < lines; ++line) {
      const T* values = from + op.reduced.at(line)[0];
      for (Index i = 0; i < op.length; ++i) {
        total = static_cast<Wide>(merge(total, Wide{values[i * op.step]}));
      }
    }
    return total;
  };
  const auto bits = [](Wide value) { return static_cast<Bits>(value); };
  const auto add = [&](Wide a, Wide b) { return bits(a) + bits(b); };
  const auto add_square = [&](Wide a, Wide b) { return bits(a) + bits(b) * bits(b); };
  Wide result = 0;
  switch (op.kind) {
    case Reduction::max:
      result = fold(Limits::is_integer ? Limits::min() : static_cast<T>(-Limits::infinity()),
                    [](Wide a, Wide b) { return a > b || a != a ? a : b; });
      break;
    case Reduction::min:
      result = fold(Limits::is_integer ? Limits::max() : Limits::infinity(),
                    [](Wide a, Wide b) { return a < b || a != a ? a : b; });
      break;
    case Reduction::product:
      result = fold(1, [&](Wide a, Wide b) { return bits(a) * bits(b); });
      break;
    case Reduction::l1:
      result = fold(0, [&](Wide a, Wide b) {
        return bits(a) + (b > 0 || !Limits::is_signed ? bits(b) : -bits(b));
      });
      break;
    case Reduction::sum_square:
      result = fold(0, add_square);
      break;
    case Reduction::l2:
      result = static_cast<Wide>(__builtin_sqrt(static_cast<double>(bits(fold(0, add_square)))));
      break;
    case Reduction::mean:
      result = fold(0, add) / static_cast<Wide>(max(op.terms(), 1));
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
