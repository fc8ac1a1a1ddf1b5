// A copy in which some axes look their source position up in a table: padding and nearest resizing.
#pragma once

#include <cstdint>
#include <cstring>

#include "ei/ops/axes.h"
#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

template <class T>
struct Remap {
  const T* input = nullptr;
  const T* fill = nullptr;  // The value where a table holds -1.
  T* output = nullptr;
  Axes<2> axes;     // Input, output, with the output's lengths; at least one axis.
  Index width = 1;  // One more axis, contiguous in both, that has no table.
  const std::int32_t* tables = nullptr;
  PerAxis table_start{};  // For each axis; -1 keeps its positions.

  Index source(int axis, Index position) const {
    return table_start[axis] < 0 ? position : tables[table_start[axis] + position];
  }
};

// A call to memcpy would cost more than copying a pixel's few channels does.
template <class T>
EI_INLINE void copy_run(const T* from, T* to, Index count) {
  constexpr Index kStep = sizeof(Vec) / sizeof(T);
  Index at = 0;
  for (; at + kStep <= count; at += kStep) std::memcpy(to + at, from + at, sizeof(Vec));
  if (at > 0 && at < count) {
    std::memcpy(to + count - kStep, from + count - kStep, sizeof(Vec));
  } else {
    for (; at < count; ++at) to[at] = from[at];
  }
}

// One line along the last axis; a null `from` is a line of padding.
template <class T>
void remap_line(const Remap<T>& op, const T* from, T* to) {
  const int axis = op.axes.rank - 1;
  const Index length = op.axes.length[axis], width = op.width;
  const Index from_step = op.axes.strides[0][axis], to_step = op.axes.strides[1][axis];
  for (Index position = 0; position < length; ++position, to += to_step) {
    const Index source = from ? op.source(axis, position) : -1;
    if (source < 0) {
      const T fill = *op.fill;
      for (Index i = 0; i < width; ++i) to[i] = fill;
    } else if (width == 1) {
      *to = from[source * from_step];
    } else {
      copy_run(from + source * from_step, to, width);
    }
  }
}

template <class T>
void run(const Workers& workers, const Remap<T>& op) {
  const int last = op.axes.rank - 1;
  const Index lines = op.axes.count() / op.axes.length[last];
  workers.for_ranges(lines, op.axes.length[last] * op.width, [&](Range range, std::byte*) {
    for (Index line = range.begin; line < range.end; ++line) {
      Index from = 0, to = 0, rest = line;
      bool inside = true;
      for (int axis = last - 1; axis >= 0; --axis) {
        const Index position = rest % op.axes.length[axis], source = op.source(axis, position);
        rest /= op.axes.length[axis];
        inside &= source >= 0;
        from += source * op.axes.strides[0][axis];
        to += position * op.axes.strides[1][axis];
      }
      remap_line(op, inside ? op.input + from : nullptr, op.output + to);
    }
  });
}

}  // namespace EI_NAMESPACE
