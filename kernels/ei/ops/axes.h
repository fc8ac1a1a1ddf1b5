// The axes that a kernel does not work along, as one index over up to three strided operands.
#pragma once

#include <array>

#include "ei/runtime/workers.h"

namespace EI_NAMESPACE {

struct Offsets {
  Index first = 0, second = 0, third = 0;
};

struct Axes {
  using List = std::array<Index, 12>;

  int rank = 0;
  List length{};                    // Outermost first.
  List first{}, second{}, third{};  // Each operand's strides.

  Index count() const {
    Index product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= length[axis];
    return product;
  }

  Offsets at(Index index) const {
    Offsets offsets;
    for (int axis = rank - 1; axis >= 0; --axis) {
      const Index rest = axis > 0 ? index / length[axis] : 0;
      const Index position = index - rest * length[axis];
      offsets.first += position * first[axis];
      offsets.second += position * second[axis];
      offsets.third += position * third[axis];
      index = rest;
    }
    return offsets;
  }
};

// Calls body(offsets, scratch) at each index, on all threads. `cost` is as for for_ranges.
template <class Body>
void for_each_line(const Workers& workers, const Axes& axes, Index cost, const Body& body) {
  workers.for_ranges(axes.count(), cost, [&](Range range, std::byte* scratch) {
    for (Index index = range.begin; index < range.end; ++index) body(axes.at(index), scratch);
  });
}

constexpr Index greater(Index a, Index b) { return a > b ? a : b; }

// Calls body(offsets, count, scratch) on pieces of at most `piece` elements of a run of `width`
// that is contiguous in the first two operands.
template <class Body>
void for_each_piece(const Workers& workers, const Axes& axes, Index width, Index piece, Index cost,
                    const Body& body) {
  const Index pieces = divide_up(width, piece);
  const auto walk = [&](Range range, std::byte* scratch) {
    for (Index item = range.begin; item < range.end; ++item) {
      Offsets at = axes.at(item / pieces);
      const Index start = item % pieces * piece;
      at.first += start;
      at.second += start;
      body(at, static_cast<int>(min(piece, width - start)), scratch);
    }
  };
  workers.for_ranges(axes.count() * pieces, cost * min(piece, width), walk);
}

}  // namespace EI_NAMESPACE
