// The position of the largest or smallest element along an axis. A NaN beats any number.
#pragma once

#include <cstdint>

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

template <class T>
struct ArgBest {
  const T* input = nullptr;
  std::int64_t* output = nullptr;
  Axes<2> outer;    // Input, output.
  Index width = 1;  // One more outer axis, contiguous in both.
  Index length = 0, step = 0;
  bool largest = true;
  bool last = false;  // Which of equal elements wins.
};

template <bool Largest, class T>
void find_best(const Workers& workers, const ArgBest<T>& op) {
  // Neighbouring lines go together, so that each cache line is read once.
  constexpr int kPiece = 64;
  const Index start = op.last ? op.length - 1 : 0, direction = op.last ? -1 : 1;
  const auto beats = [](T a, T b) { return !(Largest ? a <= b : a >= b) & (b == b); };
  const auto search = [&](Offsets<2> at, int count, std::byte*) {
    const T* from = op.input + at[0];
    const Index length = op.length, step = op.step;
    if (count == 1) {
      Index winner = start;
      T value = from[start * step];
      for (Index n = 1, k = start + direction; n < length; ++n, k += direction) {
        if (beats(from[k * step], value)) value = from[k * step], winner = k;
      }
      op.output[at[1]] = winner;
      return;
    }
    T best[kPiece];
    Index winners[kPiece];
    for (int i = 0; i < count; ++i) best[i] = from[start * step + i], winners[i] = start;
    for (Index n = 1, k = start + direction; n < length; ++n, k += direction) {
      for (int i = 0; i < count; ++i) {
        const T value = from[k * step + i];
        const bool wins = beats(value, best[i]);
        best[i] = wins ? value : best[i];
        winners[i] = wins ? k : winners[i];
      }
    }
    for (int i = 0; i < count; ++i) op.output[at[1] + i] = winners[i];
  };
  for_each_piece(workers, op.outer, op.width, kPiece, op.length, search);
}

template <class T>
void run(const Workers& workers, const ArgBest<T>& op) {
  op.largest ? find_best<true>(workers, op) : find_best<false>(workers, op);
}

}  // namespace EI_NAMESPACE
