// Picks elements, or runs of them, by indices that may only be known at run time.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

// A negative index counts from the end. One that is out of range reads nothing and gives NaN, or
// 0 in a type that has no NaN.
template <class T, class IndexType>
struct Gather {
  const T* input = nullptr;
  const IndexType* indices = nullptr;
  T* output = nullptr;
  Axes<3> axes;                // Input, output, indices.
  Index width = 1;             // One more axis, contiguous in input and output, under one index.
  Index length = 0, step = 0;  // The input's indexed axis.
};

template <class T, class IndexType>
void run(const Workers& workers, const Gather<T, IndexType>& op) {
  for_each_line(workers, op.axes, op.width + 4, [&](Offsets<3> at, std::byte*) {
    Index index = op.indices[at[2]];
    if (index < 0) index += op.length;
    T* to = op.output + at[1];
    if (index < 0 || index >= op.length) {
      for (Index i = 0; i < op.width; ++i) to[i] = std::numeric_limits<T>::quiet_NaN();
    } else if (op.width == 1) {
      *to = op.input[at[0] + index * op.step];
    } else {
      const std::size_t bytes = sizeof(T) * static_cast<std::size_t>(op.width);
      std::memcpy(to, op.input + at[0] + index * op.step, bytes);
    }
  });
}

// Whole rows of a table that a dense layer shares, and that is stored as that layer's panels, of
// floats or of bytes that it widens. `step` is the length of a row.
template <class T, class IndexType>
struct GatherFromPanels : Gather<T, IndexType> {
  Index panel_rows = 0;
};

template <class T, class IndexType>
void run(const Workers& workers, const GatherFromPanels<T, IndexType>& op) {
  // Each element is in a cache line of its own.
  for_each_line(workers, op.axes, 16 * op.width, [&](Offsets<3> at, std::byte*) {
    Index index = op.indices[at[2]];
    if (index < 0) index += op.length;
    T* to = op.output + at[1];
    if (index < 0 || index >= op.length) {
      for (Index i = 0; i < op.width; ++i) to[i] = std::numeric_limits<T>::quiet_NaN();
      return;
    }
    const Index row = index % op.panel_rows, first = index - row;
    const Index pitch = min(op.panel_rows, round_up(op.length, kLanes) - first);
    const T* from = op.input + first * op.step + row;
    for (Index i = 0; i < op.width; ++i) to[i] = from[i * pitch];
  });
}

}  // namespace EI_NAMESPACE
