// The k largest or smallest elements along an axis, in order. Of equal elements the earlier comes
// first, and a NaN counts as larger than any number.
#pragma once

#include <algorithm>
#include <cstdint>

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

template <class T>
struct TopK {
  const T* input = nullptr;
  T* values = nullptr;
  std::int64_t* indices = nullptr;  // Laid out as the values.
  Axes<2> outer;                    // Input, values.
  Index length = 0, k = 0;
  Index input_step = 0, output_step = 0;
  bool largest = true;
};

// A heap of positions.
template <class T>
Index scratch_bytes(const TopK<T>& op) {
  return Index{sizeof(Index)} * op.k;
}

template <class T>
void run(const Workers& workers, const TopK<T>& op) {
  for_each_line(workers, op.outer, 4 * op.length, [&](Offsets<2> at, std::byte* scratch) {
    const T* from = op.input + at[0];
    const auto exceeds = [](T a, T b) { return !(a <= b) && b == b; };
    const auto precedes = [&](Index i, Index j) {
      const T a = from[i * op.input_step], b = from[j * op.input_step];
      if (exceeds(a, b)) return op.largest;
      return exceeds(b, a) ? !op.largest : i < j;
    };
    // The root of the heap is the weakest of the best so far.
    Index* heap = reinterpret_cast<Index*>(scratch);
    for (Index i = 0; i < op.k; ++i) heap[i] = i;
    std::make_heap(heap, heap + op.k, precedes);
    for (Index i = op.k; i < op.length; ++i) {
      if (!precedes(i, heap[0])) continue;
      std::pop_heap(heap, heap + op.k, precedes);
      heap[op.k - 1] = i;
      std::push_heap(heap, heap + op.k, precedes);
    }
    std::sort_heap(heap, heap + op.k, precedes);
    for (Index i = 0; i < op.k; ++i) {
      op.values[at[1] + i * op.output_step] = from[heap[i] * op.input_step];
      op.indices[at[1] + i * op.output_step] = heap[i];
    }
  });
}

}  // namespace EI_NAMESPACE
