// A classifier's best answers.
#pragma once

#include "ei/config.h"

namespace EI_NAMESPACE {

struct ClassScore {
  int index;
  float score;  // As the model gave it.
  // The softmax of the scores; or the score itself, if all are from 0 to 1 and add up to 1.
  float probability;
};

// Writes the `capacity` highest of `count` scores, best first, and returns how many it wrote.
// Of equal scores the lower index comes first. NaN is never chosen.
int top_classes(const float* scores, int count, ClassScore* best, int capacity);

}  // namespace EI_NAMESPACE
