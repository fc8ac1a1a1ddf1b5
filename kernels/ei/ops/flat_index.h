// Each tuple of indices as one index, into the batch and the addressed axes flattened. A tuple
// with an index out of range gives one that is out of range too, and never another row's.
#pragma once

#include <array>
#include <cstdint>

#include "ei/runtime/workers.h"

namespace EI_NAMESPACE {

template <class T>
struct FlatIndex {
  const T* tuples = nullptr;
  std::int64_t* output = nullptr;
  Index batch = 1, count = 0;  // Of tuples in each of the batch.
  int width = 0;
  std::array<Index, 32> lengths{};  // MAX_RANK in generator/limits.py.
};

template <class T>
void run(const Workers& workers, const FlatIndex<T>& op) {
  Index rows = op.batch;
  for (int axis = 0; axis < op.width; ++axis) rows *= op.lengths[axis];
  workers.for_ranges(op.batch * op.count, op.width, [&](Range range, std::byte*) {
    for (Index at = range.begin; at < range.end; ++at) {
      std::int64_t row = op.batch > 1 ? at / op.count : 0;
      for (int axis = 0; axis < op.width; ++axis) {
        const std::int64_t index = op.tuples[at * op.width + axis], length = op.lengths[axis];
        if (index < -length || index >= length) {
          row = rows;
          break;
        }
        row = row * length + (index < 0 ? index + length : index);
      }
      op.output[at] = row;
    }
  });
}

}  // namespace EI_NAMESPACE
