#include "ei/vision/boxes.h"

#include <math.h>

#include <algorithm>

namespace EI_NAMESPACE {
namespace {

template <class AnyBox>
float area(const AnyBox& box) {
  return (box.right - box.left) * (box.bottom - box.top);
}

template <class AnyBox>
bool is_suppressed(const AnyBox& box, const AnyBox* kept, int count, float max_overlap) {
  return std::any_of(kept, kept + count, [&](const AnyBox& other) {
    if (other.label != box.label) return false;
    const float width = std::min(box.right, other.right) - std::max(box.left, other.left);
    const float height = std::min(box.bottom, other.bottom) - std::max(box.top, other.top);
    const float shared = width * height;
    return width > 0 && height > 0 && shared > max_overlap * (area(box) + area(other) - shared);
  });
}

template <class AnyBox>
bool has_nan(const AnyBox& box) {
  return __builtin_isnan(area(box)) || __builtin_isnan(box.score);
}

struct Ranked {
  float score;
  int index;

  // Better comes first.
  bool operator<(const Ranked& other) const {
    return score != other.score ? score > other.score : index < other.index;
  }
};

int filled_candidates(const Layout& layout, Outputs outputs) {
  if (!layout.count.values) return layout.candidates;
  const float count = layout.count.at(outputs, 0) + 0.5f;
  return count >= static_cast<float>(layout.candidates) ? layout.candidates
         : count >= 1                                   ? static_cast<int>(count)
                                                        : 0;
}

// Calls visit(Ranked) with each candidate's best score.
template <class Visit>
void for_each_candidate(const Layout& layout, Outputs outputs, const Visit& visit) {
  constexpr int kBlock = 512;
  const int candidates = filled_candidates(layout, outputs);
  const auto share = [&](float value) { return layout.sigmoid ? 1 / (1 + expf(-value)) : value; };
  for (int first = 0; first < candidates; first += kBlock) {
    const int count = std::min(kBlock, candidates - first);
    float best[kBlock], objectness[kBlock];
    if (layout.scores.values) layout.scores.find_highest(outputs, first, count, best);
    if (layout.objectness.values) layout.objectness.find_highest(outputs, first, count, objectness);
    for (int n = 0; n < count; ++n) {
      float score = layout.scores.values ? share(best[n]) : 1;
      if (layout.objectness.values) score *= share(objectness[n]);
      visit(Ranked{score, first + n});
    }
  }
}

// Negative if the model names none.
int class_of(const Layout& layout, Outputs outputs, int candidate) {
  if (layout.classes.values) {
    const float label = layout.classes.at(outputs, candidate) + 0.5f;
    return label >= 0 && label < 0x1p31f ? static_cast<int>(label) : -1;
  }
  int label = 0;
  float best = -__builtin_inff();
  for (int next = 0; next < layout.scores.values; ++next) {
    if (const float score = layout.scores.at(outputs, candidate, next); score > best) {
      best = score;
      label = next;
    }
  }
  return label;
}

void leave_grid(const Layout& layout, int cell, float (&values)[4]) {
  const Layout::Grid* grid = layout.grids;
  for (; cell >= grid->cells; ++grid) cell -= grid->cells;
  const auto stride = static_cast<float>(grid->stride);
  values[0] = (values[0] + static_cast<float>(cell % grid->columns)) * stride;
  values[1] = (values[1] + static_cast<float>(cell / grid->columns)) * stride;
  values[2] = expf(values[2]) * stride;
  values[3] = expf(values[3]) * stride;
}

Detection decode(const Layout& layout, Outputs outputs, const Ranked& ranked) {
  float v[4];
  for (int n = 0; n < 4; ++n) v[n] = layout.boxes.at(outputs, ranked.index, n);
  if (layout.grids[0].cells) leave_grid(layout, ranked.index, v);
  const auto box = [&](float left, float top, float right, float bottom) {
    return Detection{left * layout.x_scale,
                     top * layout.y_scale,
                     right * layout.x_scale,
                     bottom * layout.y_scale,
                     ranked.score,
                     class_of(layout, outputs, ranked.index),
                     ranked.index};
  };
  if (layout.box_format == BoxFormat::xyxy) return box(v[0], v[1], v[2], v[3]);
  if (layout.box_format == BoxFormat::yxyx) return box(v[1], v[0], v[3], v[2]);
  if (layout.box_format == BoxFormat::xywh) return box(v[0], v[1], v[0] + v[2], v[1] + v[3]);
  return box(v[0] - v[2] / 2, v[1] - v[3] / 2, v[0] + v[2] / 2, v[1] + v[3] / 2);
}

void assign(Detection& to, const Detection& from) { to = from; }
void assign(Box& to, const Detection& from) {
  to = {from.left, from.top, from.right, from.bottom, from.score, from.label};
}

template <class AnyBox>
int select(const Layout& layout, Outputs outputs, float min_score, float max_overlap, AnyBox* boxes,
           int capacity) {
  // There is no memory to sort all candidates in, so each round takes the best of those left.
  constexpr int kRound = 1024;
  Ranked round[kRound];
  Ranked last_taken{__builtin_inff(), -1};
  int kept = 0;
  while (kept < capacity) {
    int size = 0;
    for_each_candidate(layout, outputs, [&](const Ranked& ranked) {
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
      AnyBox box;
      assign(box, decode(layout, outputs, round[n]));
      if (has_nan(box) || box.label < 0) continue;
      if (!layout.suppress || !is_suppressed(box, boxes, kept, max_overlap)) boxes[kept++] = box;
    }
    if (size < kRound) break;
    last_taken = round[kRound - 1];
  }
  return kept;
}

}  // namespace

int find_boxes(const Candidates& c, float min_score, float max_overlap, Box* boxes, int capacity) {
  if (!c.classes && !c.objectness) return 0;
  const auto field = [&](Index first, int values) {
    Field made;
    made.values = values;
    made.candidate_step = c.fields_first ? 1 : Index{4} + c.objectness + c.classes;
    made.value_step = c.fields_first ? c.count : 1;
    made.offset = first * made.value_step;
    return made;
  };
  Layout layout;
  layout.candidates = c.count;
  layout.boxes = field(0, 4);
  layout.box_format = c.corners ? BoxFormat::xyxy : BoxFormat::cxcywh;
  layout.objectness = field(4, c.objectness);
  layout.scores = field(4 + c.objectness, c.classes);
  const void* const outputs[] = {c.values};
  return select(layout, outputs, min_score, max_overlap, boxes, capacity);
}

int find_detections(const Layout& layout, Outputs outputs, float min_score, float max_overlap,
                    Detection* found, int capacity) {
  return select(layout, outputs, min_score, max_overlap, found, capacity);
}

int suppress_boxes(Box* boxes, int count, float max_overlap) {
  if (count < 1) return 0;
  Box* const end = std::remove_if(boxes, boxes + count, has_nan<Box>);
  std::sort(boxes, end, [](const Box& a, const Box& b) { return a.score > b.score; });
  int kept = 0;
  for (const Box* box = boxes; box < end; ++box) {
    if (!is_suppressed(*box, boxes, kept, max_overlap)) boxes[kept++] = *box;
  }
  return kept;
}

FrameMapping map_to_frame(const Preprocessing& ranged, const Region& region) {
  const Preprocessing preprocessing = for_frame(ranged, region.width, region.height);
  const Placement picture = place(preprocessing, region.width, region.height);
  const auto axis = [](auto... numbers) { return AxisMapping{static_cast<double>(numbers)...}; };
  return {axis(preprocessing.width, picture.left, picture.width, region.left, region.width),
          axis(preprocessing.height, picture.top, picture.height, region.top, region.height)};
}

Box box_in_frame(const Preprocessing& preprocessing, int frame_width, int frame_height, Box box) {
  map_to_frame(preprocessing, {0, 0, frame_width, frame_height}).apply(box);
  return box;
}

}  // namespace EI_NAMESPACE
