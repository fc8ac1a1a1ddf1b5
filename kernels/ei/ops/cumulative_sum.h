// Running sums, or products, along an axis. Integers wrap around.
#pragma once

#include <cstdint>
#include <type_traits>

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

template <class T>
struct CumulativeSum {
  const T* input = nullptr;
  T* output = nullptr;
  Axes<2> outer;    // Input, output.
  Index width = 1;  // One more outer axis, contiguous in both.
  Index length = 0, input_step = 0, output_step = 0;
  bool exclusive = false, reverse = false, multiplies = false;
};

template <class T>
void run(const Workers& workers, const CumulativeSum<T>& op) {
  using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  constexpr int kPiece = 16;
  const auto accumulate = [&](Offsets<2> at, int count, std::byte*) {
    Total totals[kPiece];
    for (Total& total : totals) total = op.multiplies ? 1 : 0;
    for (Index n = 0; n < op.length; ++n) {
      const Index k = op.reverse ? op.length - 1 - n : n;
      const T* from = op.input + at[0] + k * op.input_step;
      T* to = op.output + at[1] + k * op.output_step;
      for (int i = 0; i < count; ++i) {
        const Total before = totals[i], term = static_cast<Total>(from[i]);
        totals[i] = op.multiplies ? before * term : before + term;
        to[i] = static_cast<T>(op.exclusive ? before : totals[i]);
      }
    }
  };
  for_each_piece(workers, op.outer, op.width, kPiece, op.length, accumulate);
}

}  // namespace EI_NAMESPACE
