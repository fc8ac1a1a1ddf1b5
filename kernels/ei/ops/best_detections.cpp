#include "ei/ops/best_detections.h"

#include "ei/ops/fold.h"
#include "ei/ops/suppression.h"

namespace EI_NAMESPACE {
namespace {

const float* scores_of(const BestDetections& op, Index candidate) {
  return op.scores + candidate * (op.background + op.classes) + op.background;
}

void write_row(const BestDetections& op, Index row, const float* box, float label, float score) {
  std::copy_n(box, 4, op.found_boxes + 4 * row);
  op.found_classes[row] = label;
  op.found_scores[row] = score;
}

// Suppresses among the candidates for which score(index) is at least `least`.
template <class Score>
Index choose(const BestDetections& op, ScoredBox* chosen, Index most, float least,
             const Score& score) {
  Index count = 0;
  for (std::int32_t index = 0; index < op.candidates; ++index) {
    if (const float value = score(index); value >= least) chosen[count++] = {value, index};
  }
  return suppress(chosen, count, most, [&](Index a, Index b) {
    return intersection_over_union(op.boxes + 4 * a, op.boxes + 4 * b) > op.max_overlap;
  });
}

Index choose_across_classes(const BestDetections& op, ScoredBox* chosen) {
  const Index count = choose(op, chosen, op.most, op.min_score, [&](Index candidate) {
    return fold_line(MaxFold{}, scores_of(op, candidate), op.classes);
  });
  ScoredBox* labels = chosen + op.candidates;
  const Index listed = min(op.rows_per_box, op.classes);
  for (Index n = 0; n < count; ++n) {
    const float* scores = scores_of(op, chosen[n].index);
    for (std::int32_t i = 0; i < op.classes; ++i) labels[i] = {scores[i], i};
    // Equal scores come in the order that this algorithm leaves, as they do in LiteRT.
    std::partial_sort(labels, labels + listed, labels + op.classes,
                      [](const ScoredBox& a, const ScoredBox& b) { return a.score > b.score; });
    for (Index i = 0; i < listed; ++i) {
      write_row(op, n * op.rows_per_box + i, op.boxes + 4 * chosen[n].index,
                static_cast<float>(labels[i].index), labels[i].score);
    }
  }
  return count;
}

// Among equal scores the earlier class comes first.
Index choose_by_class(const BestDetections& op, ScoredBox* chosen) {
  Index count = 0;
  for (Index label = 0; label < op.classes; ++label) {
    const float least = count == op.most ? op.found_scores[count - 1] : op.min_score;
    Index added = choose(op, chosen, op.most_per_class, least,
                         [&](Index candidate) { return scores_of(op, candidate)[label]; });
    // Merges from the worst, so that no row is overwritten before it has moved.
    Index earlier = count;
    count = min(count + added, op.most);
    while (added > 0) {
      const Index row = earlier + added - 1;
      if (earlier > 0 && op.found_scores[earlier - 1] < chosen[added - 1].score) {
        --earlier;
        if (row >= count) continue;
        write_row(op, row, op.found_boxes + 4 * earlier, op.found_classes[earlier],
                  op.found_scores[earlier]);
      } else if (const ScoredBox& box = chosen[--added]; row < count) {
        write_row(op, row, op.boxes + 4 * box.index, static_cast<float>(label), box.score);
      }
    }
  }
  return count;
}

}  // namespace

void run(const Workers& workers, const BestDetections& op) {
  workers.for_ranges(1, 1, [&](Range, std::byte* scratch) {
    constexpr float kNoBox[4] = {};
    for (Index row = 0; row < op.most * op.rows_per_box; ++row) write_row(op, row, kNoBox, 0, 0);
    const auto method = op.most_per_class ? choose_by_class : choose_across_classes;
    *op.found_count = static_cast<float>(method(op, reinterpret_cast<ScoredBox*>(scratch)));
  });
}

}  // namespace EI_NAMESPACE
