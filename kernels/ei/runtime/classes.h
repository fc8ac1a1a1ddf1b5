// ei/vision/classes.h in the types of the C API.
#pragma once

#include <cstddef>

#include "ei/runtime/edgeinfer_types.h"
#include "ei/vision/classes.h"

namespace EI_NAMESPACE::runtime {

static_assert(sizeof(ClassScore) == sizeof(edgeinfer_class) &&
              offsetof(ClassScore, score) == offsetof(edgeinfer_class, score) &&
              offsetof(ClassScore, probability) == offsetof(edgeinfer_class, probability));

inline int best_classes(const float* scores, int count, edgeinfer_class* best, int capacity) {
  if (!scores || !best || count <= 0 || capacity <= 0) return 0;
  return top_classes(scores, count, reinterpret_cast<ClassScore*>(best), capacity);
}

}  // namespace EI_NAMESPACE::runtime
