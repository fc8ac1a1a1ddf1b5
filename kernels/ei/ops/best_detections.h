// The end of an SSD: a list of fixed length with the best of its decoded boxes, best first.
#pragma once

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

// All operands are dense. Rows after the last detection are zero, and a NaN score is no detection.
struct BestDetections {
  const float* boxes = nullptr;   // [candidate][4]
  const float* scores = nullptr;  // [candidate][background + classes]
  float* found_boxes = nullptr;   // [row][4]
  float* found_classes = nullptr;
  float* found_scores = nullptr;
  float* found_count = nullptr;
  Index candidates = 0, classes = 0;
  Index background = 0;  // 1 if each candidate's first score is of no class.
  Index most = 0;        // Detections.
  // If not 0, each class is suppressed alone and keeps at most this many. Otherwise all boxes
  // compete by their best score, and each that is kept has a row for each of its best classes.
  Index most_per_class = 0;
  Index rows_per_box = 1;
  float min_score = 0, max_overlap = 0;
};

inline Index scratch_bytes(const BestDetections& op) { return 8 * (op.candidates + op.classes); }

void run(const Workers& workers, const BestDetections& op);

}  // namespace EI_NAMESPACE
