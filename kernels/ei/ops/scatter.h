// A copy of a tensor with updates written, or merged, at indices along one axis.
#pragma once

#include <cstdint>
#include <type_traits>

#include "ei/ops/copy.h"

namespace EI_NAMESPACE {

enum class Merge { none, add, mul, max, min };

// A negative index counts from the end, and an update whose index is out of range is dropped.
// One thread applies a line's updates in order, so an index may come more than once.
template <class T, class IndexType>
struct Scatter {
  Copy start;  // From the input to the output.
  const T* updates = nullptr;
  const IndexType* indices = nullptr;
  T* output = nullptr;
  Merge merge = Merge::none;
  Axes<3> lines;    // Output, updates, indices.
  Index width = 1;  // One more axis, contiguous in output and updates, under one index.
  Index count = 0, update_step = 0, index_step = 0;  // Along a line.
  Index length = 0, output_step = 0;                 // The output's indexed axis.
};

// Integers wrap around, and a NaN on either side gives NaN.
template <class T>
EI_INLINE T merged(Merge merge, T old, T update) {
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  switch (merge) {
    case Merge::add:
      return static_cast<T>(static_cast<Wide>(old) + static_cast<Wide>(update));
    case Merge::mul:
      return static_cast<T>(static_cast<Wide>(old) * static_cast<Wide>(update));
    case Merge::max:
      return update > old || update != update ? update : old;
    case Merge::min:
      return update < old || update != update ? update : old;
    default:
      return update;
  }
}

template <class T, class IndexType>
void run(const Workers& workers, const Scatter<T, IndexType>& op) {
  run(workers, op.start);
  for_each_line(workers, op.lines, op.count * (op.width + 4), [&](Offsets<3> at, std::byte*) {
    const Merge merge = op.merge;
    const Index width = op.width;
    for (Index n = 0; n < op.count; ++n) {
      Index index = op.indices[at[2] + n * op.index_step];
      if (index < 0) index += op.length;
      if (index < 0 || index >= op.length) continue;
      T* to = op.output + at[0] + index * op.output_step;
      const T* from = op.updates + at[1] + n * op.update_step;
      for (Index i = 0; i < width; ++i) to[i] = merged(merge, to[i], from[i]);
    }
  });
}

}  // namespace EI_NAMESPACE
