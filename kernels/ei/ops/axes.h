// An index space that several strided operands share, as nested loops.
#pragma once

#include <array>

#include "ei/runtime/workers.h"
#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

constexpr int kMaxAxes = 12;

using PerAxis = std::array<Index, kMaxAxes>;

// Of one element in each operand.
template <int Operands>
using Offsets = std::array<Index, Operands>;

template <int Operands>
struct Axes {
  int rank = 0;
  PerAxis length{};                         // Outermost first.
  std::array<PerAxis, Operands> strides{};  // In elements.

  Index count() const {
    Index product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= length[axis];
    return product;
  }

  Offsets<Operands> at(Index index) const {
    Offsets<Operands> offsets{};
    for (int axis = rank - 1; axis >= 0; --axis) {
      const Index rest = axis > 0 ? index / length[axis] : 0;
      const Index position = index - rest * length[axis];
      EI_UNROLL
      for (int i = 0; i < Operands; ++i) offsets[i] += position * strides[i][axis];
      index = rest;
    }
    return offsets;
  }
};

// Calls body(offsets, scratch) at each index, on all threads. `cost` is as for for_ranges.
template <int Operands, class Body>
void for_each_line(const Workers& workers, const Axes<Operands>& axes, Index cost,
                   const Body& body) {
  workers.for_ranges(axes.count(), cost, [&](Range range, std::byte* scratch) {
    for (Index index = range.begin; index < range.end; ++index) body(axes.at(index), scratch);
  });
}

// Calls body(offsets, count, scratch) on pieces of at most `piece` elements of a run of `width`
// that is contiguous in both operands.
template <class Body>
void for_each_piece(const Workers& workers, const Axes<2>& axes, Index width, Index piece,
                    Index cost, const Body& body) {
  const Index pieces = divide_up(width, piece);
  const auto walk = [&](Range range, std::byte* scratch) {
    for (Index item = range.begin; item < range.end; ++item) {
      Offsets<2> at = axes.at(item / pieces);
      const Index start = item % pieces * piece;
      at[0] += start;
      at[1] += start;
      body(at, static_cast<int>(min(piece, width - start)), scratch);
    }
  };
  workers.for_ranges(axes.count() * pieces, cost * min(piece, width), walk);
}

}  // namespace EI_NAMESPACE
