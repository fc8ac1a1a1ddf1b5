#include "ei/vision/boxes.h"

#include <algorithm>

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {
namespace {

float area(const Box& box) { return (box.right - box.left) * (box.bottom - box.top); }

bool is_suppressed(const Box& box, const Box* kept, int count, float max_overlap) {
  return std::any_of(kept, kept + count, [&](const Box& other) {
    if (other.label != box.label) return false;
    const float width = std::min(box.right, other.right) - std::max(box.left, other.left);
    const float height = std::min(box.bottom, other.bottom) - std::max(box.top, other.top);
    const float shared = width * height;
    return width > 0 && height > 0 && shared > max_overlap * (area(box) + area(other) - shared);
  });
}

bool has_nan(const Box& box) { return __builtin_isnan(area(box)) || __builtin_isnan(box.score); }

struct Ranked {
  float score;
  int index, label;

  // Better comes first.
  bool operator<(const Ranked& other) const {
    return score != other.score ? score > other.score : index < other.index;
  }
};

float field(const Candidates& c, Index index, Index number) {
  const Index fields = 4 + c.objectness + c.classes;
  return c.values[c.fields_first ? number * c.count + index : index * fields + number];
}

Box decode(const Candidates& c, const Ranked& ranked) {
  const float x = field(c, ranked.index, 0), y = field(c, ranked.index, 1);
  const float third = field(c, ranked.index, 2), fourth = field(c, ranked.index, 3);
  if (c.corners) return {x, y, third, fourth, ranked.score, ranked.label};
  return {x - third / 2, y - fourth / 2, x + third / 2, y + fourth / 2, ranked.score, ranked.label};
}

// Calls visit(Ranked) with each candidate's best class.
template <class Visit>
void for_each_candidate(const Candidates& c, const Visit& visit) {
  for (int first = 0; first < c.count; first += kLanes) {
    const int count = std::min(kLanes, c.count - first);
    const auto fields = [&](Index number) {
      if (c.fields_first) return load_first(c.values + number * c.count + first, count);
      Vec values{};
      for (int lane = 0; lane < count; ++lane) values[lane] = field(c, first + lane, number);
      return values;
    };
    Vec best = splat(-__builtin_inff());
    IntVec labels{};
    for (int label = 0; label < c.classes; ++label) {
      const Vec scores = fields(4 + c.objectness + label);
      labels = scores > best ? IntVec{} + label : labels;
      best = scores > best ? scores : best;
    }
    if (c.objectness) best = c.classes ? best * fields(4) : fields(4);
    for (int lane = 0; lane < count; ++lane) visit(Ranked{best[lane], first + lane, labels[lane]});
  }
}

}  // namespace

int find_boxes(const Candidates& candidates, float min_score, float max_overlap, Box* boxes,
               int capacity) {
  // There is no memory to sort all candidates in, so each round takes the best of those left.
  constexpr int kRound = 1024;
  Ranked round[kRound];
  Ranked last_taken{__builtin_inff(), -1, 0};
  int kept = 0;
  while (kept < capacity) {
    int size = 0;
    for_each_candidate(candidates, [&](const Ranked& ranked) {
      if (!(ranked.score >= min_score && last_taken < ranked)) return;
      if (size == kRound) {
        if (round[0] < ranked) return;
        std::pop_heap(round, round + size--);
      }
      round[size++] = ranked;
      std::push_heap(round, round + size);
    });
    std::sort_heap(round, round + size);
    for (int n = 0; n < size && kept < capacity; ++n) {
      const Box box = decode(candidates, round[n]);
      if (!has_nan(box) && !is_suppressed(box, boxes, kept, max_overlap)) boxes[kept++] = box;
    }
    if (size < kRound) break;
    last_taken = round[kRound - 1];
  }
  return kept;
}

int suppress_boxes(Box* boxes, int count, float max_overlap) {
  if (count < 1) return 0;
  Box* const end = std::remove_if(boxes, boxes + count, has_nan);
  std::sort(boxes, end, [](const Box& a, const Box& b) { return a.score > b.score; });
  int kept = 0;
  for (const Box* box = boxes; box < end; ++box) {
    if (!is_suppressed(*box, boxes, kept, max_overlap)) boxes[kept++] = *box;
  }
  return kept;
}

Box box_in_frame(const Preprocessing& preprocessing, int frame_width, int frame_height, Box box) {
  const Placement picture = place(preprocessing, frame_width, frame_height);
  const auto map = [](float& value, Index corner, Index resized_size, double size) {
    const double mapped = (value - static_cast<double>(corner)) / static_cast<double>(resized_size);
    value = static_cast<float>(std::clamp(mapped * size, 0.0, size));
  };
  map(box.left, picture.left, picture.width, frame_width);
  map(box.right, picture.left, picture.width, frame_width);
  map(box.top, picture.top, picture.height, frame_height);
  map(box.bottom, picture.top, picture.height, frame_height);
  return box;
}

}  // namespace EI_NAMESPACE
