#include "ei/vision/classes.h"

#include <math.h>

namespace EI_NAMESPACE {
namespace {

bool are_probabilities(const float* scores, int count) {
  double total = 0;
  for (int index = 0; index < count; ++index) {
    if (scores[index] < 0) return false;
    total += scores[index];
  }
  return fabs(total - 1) < 1e-3;
}

}  // namespace

int top_classes(const float* scores, int count, ClassScore* best, int capacity) {
  if (capacity < 1) return 0;
  int found = 0;
  for (int index = 0; index < count; ++index) {
    const float score = scores[index];
    if (score != score || (found == capacity && score <= best[found - 1].score)) continue;
    int place = found < capacity ? found++ : found - 1;
    for (; place > 0 && best[place - 1].score < score; --place) best[place] = best[place - 1];
    best[place] = {index, score, score};
  }
  if (found == 0 || are_probabilities(scores, count)) return found;

  const float highest = best[0].score;
  const auto share = [&](float score) { return score == highest ? 1 : expf(score - highest); };
  double total = 0;
  for (int index = 0; index < count; ++index) {
    if (scores[index] == scores[index]) total += share(scores[index]);
  }
  for (int n = 0; n < found; ++n) {
    best[n].probability = static_cast<float>(share(best[n].score) / total);
  }
  return found;
}

}  // namespace EI_NAMESPACE
