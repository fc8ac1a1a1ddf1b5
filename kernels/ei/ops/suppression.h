// Greedy non-maximum suppression, for the operators that choose among boxes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

// A box is four floats: its low ends on the two axes, and then its high ends. An empty box overlaps
// nothing.
inline float intersection_over_union(const float* a, const float* b) {
  const float area_a = (a[2] - a[0]) * (a[3] - a[1]), area_b = (b[2] - b[0]) * (b[3] - b[1]);
  if (area_a <= 0 || area_b <= 0) return 0;
  const auto shared_along = [&](int axis) {
    return std::max(std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]), 0.0f);
  };
  const float shared = shared_along(0) * shared_along(1);
  return shared / (area_a + area_b - shared);
}

struct ScoredBox {
  float score;  // Never NaN.
  std::int32_t index;
};

// Goes from the highest score down, and among equals from the lowest index. Keeps a box unless
// clash(its index, a kept one's index), until it has `most`. Those kept end up first in `boxes`,
// in that order, and their number is returned.
template <class Clash>
Index suppress(ScoredBox* boxes, Index count, Index most, const Clash& clash) {
  const auto is_worse = [](const ScoredBox& a, const ScoredBox& b) {
    return a.score != b.score ? a.score < b.score : a.index > b.index;
  };
  // Few are looked at, so a heap beats sorting. It lies backwards, to give up its best in front.
  const auto root = std::make_reverse_iterator(boxes + count);
  std::make_heap(root, root + count, is_worse);
  Index kept = 0;
  for (Index taken = 0; taken < count && kept < most; ++taken) {
    std::pop_heap(root, root + (count - taken), is_worse);
    const ScoredBox next = boxes[taken];
    const auto hides_it = [&](const ScoredBox& other) { return clash(next.index, other.index); };
    if (std::none_of(boxes, boxes + kept, hides_it)) boxes[kept++] = next;
  }
  return kept;
}

}  // namespace EI_NAMESPACE
