// ONNX's NonMaxSuppression: a row of (image, class, box) for each box that is kept.
#pragma once

#include <cstdint>

#include "ei/ops/suppression.h"
#include "ei/runtime/call_frame.h"

namespace EI_NAMESPACE {

struct NonMaxSuppression {
  const float* boxes = nullptr;   // batch x count x 4
  const float* scores = nullptr;  // batch x classes x count
  const std::int64_t* most_per_class = nullptr;
  const float* max_overlap = nullptr;
  const float* min_score = nullptr;  // Optional. A score must be above it.
  std::int64_t* output = nullptr;
  Index room = 0;  // In rows.
  int size = 0;    // Which size counts the rows.
  Index batch = 0, classes = 0, count = 0;
  bool is_centred = false;  // Else a box is any two opposite corners.
};

// The corners of one image's boxes, and one class's scores.
inline Index scratch_bytes(const NonMaxSuppression& op) {
  return op.count * Index{4 * sizeof(float) + sizeof(ScoredBox)};
}

inline void order_corners(const NonMaxSuppression& op, const float* box, float* corners) {
  for (int axis = 0; axis < 2; ++axis) {
    const float a = box[axis], b = box[axis + 2];
    corners[axis] = op.is_centred ? a - b / 2 : std::min(a, b);
    corners[axis + 2] = op.is_centred ? a + b / 2 : std::max(a, b);
  }
}

inline void run(const runtime::CallFrame& frame, const NonMaxSuppression& op) {
  auto* corners = reinterpret_cast<float*>(frame.scratch);
  auto* chosen = reinterpret_cast<ScoredBox*>(corners + 4 * op.count);
  const auto most = static_cast<Index>(std::clamp<std::int64_t>(*op.most_per_class, 0, op.count));
  const auto clash = [&](Index a, Index b) {
    return intersection_over_union(corners + 4 * a, corners + 4 * b) > *op.max_overlap;
  };
  Index rows = 0;
  for (Index image = 0; image < op.batch; ++image) {
    for (Index box = 0; box < op.count; ++box) {
      order_corners(op, op.boxes + 4 * (image * op.count + box), corners + 4 * box);
    }
    for (Index label = 0; label < op.classes; ++label) {
      const float* scores = op.scores + (image * op.classes + label) * op.count;
      Index candidates = 0;
      for (std::int32_t box = 0; box < op.count; ++box) {
        const float score = scores[box];
        if (op.min_score ? score > *op.min_score : score == score)
          chosen[candidates++] = {score, box};
      }
      const Index kept = suppress(chosen, candidates, most, clash);
      for (Index at = 0; at < kept && rows + at < op.room; ++at) {
        std::int64_t* row = op.output + 3 * (rows + at);
        row[0] = image;
        row[1] = label;
        row[2] = chosen[at].index;
      }
      rows += kept;
    }
  }
  frame.found(op.size, rows);
}

}  // namespace EI_NAMESPACE
