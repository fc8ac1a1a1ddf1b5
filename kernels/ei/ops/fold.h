// Vectorised sums, maxima and the like, along a contiguous line or down a block of columns.
//
// A fold has an `identity`, `map(value, part)` for each element and `merge(a, b)` for two results.
#pragma once

#include "ei/ops/axes.h"
#include "ei/simd/storage.h"

namespace EI_NAMESPACE {

// Four independent vectors hide the latency of an addition and cover a cache line.
constexpr int kBlockParts = 4;
constexpr int kBlockWidth = kBlockParts * kLanes;

struct ColumnBlock {
  Vec part[kBlockParts];
};

using Quad = float __attribute__((vector_size(16)));

// Calls body(at, count) for each vector of a line; `count` is a constant for all but the last.
template <class Body>
EI_INLINE void for_each_vector(Index length, const Body& body) {
  Index at = 0;
  for (; at + kLanes <= length; at += kLanes) body(at, kLanes);
  if (at < length) body(at, static_cast<int>(length - at));
}

// `value` in the first `count` lanes and `rest` in the others.
EI_INLINE Vec first_lanes(Vec value, int count, float rest) {
  if (count == kLanes) return value;
  IntVec lanes{};
  EI_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
  return lanes < count ? value : splat(rest);
}

EI_INLINE ColumnBlock splat_block(float value) {
  return {{splat(value), splat(value), splat(value), splat(value)}};
}

// Calls body(part, at, lanes) for each vector among the first `count` columns of a block.
template <class Body>
EI_INLINE void for_each_part(int count, const Body& body) {
  EI_UNROLL
  for (int part = 0; part < kBlockParts; ++part) {
    const int left = count - part * kLanes;
    if (left >= kLanes) {
      body(part, part * kLanes, kLanes);
    } else if (left > 0) {
      body(part, part * kLanes, left);
    }
  }
}

EI_INLINE void store_block(float* to, const ColumnBlock& block, int count) {
  for_each_part(count, [&](int part, int at, int n) { store_first(to + at, block.part[part], n); });
}

struct SumFold {
  static constexpr float identity = 0;
  Vec map(Vec value, int) const { return value; }
  template <class T>
  static T merge(T a, T b) {
    return a + b;
  }
};

// A NaN wins.
struct MaxFold {
  static constexpr float identity = -__builtin_inff();
  Vec map(Vec value, int) const { return value; }
  template <class T>
  static T merge(T a, T b) {
    return ((b > a) | (b != b)) ? b : a;
  }
};

// For a softmax. It may pass over a NaN, which reaches the sum all the same.
struct PeakFold : MaxFold {
  template <class T>
  static T merge(T a, T b) {
    return a > b ? a : b;
  }
};

struct SquaredDistanceFold : SumFold {
  ColumnBlock centre;
  Vec map(Vec value, int part) const {
    const Vec distance = value - centre.part[part];
    return distance * distance;
  }
};

template <class Fold>
EI_INLINE float fold_lanes(Vec value) {
  Quad quads[kLanes / 4];
  std::memcpy(quads, &value, sizeof value);
  Quad quad = quads[0];
  EI_UNROLL
  for (int i = 1; i < kLanes / 4; ++i) quad = Fold::merge(quad, quads[i]);
  quad = Fold::merge(quad, Quad{quad[2], quad[3], quad[0], quad[1]});
  return Fold::merge(quad, Quad{quad[1], quad[0], quad[3], quad[2]})[0];
}

// Merges `rows` rows of `count` columns into `total`.
template <class Fold, class T>
EI_INLINE void fold_columns(const Fold& fold, const T* from, Index rows, Index step, int count,
                            ColumnBlock& total) {
  // Summing in chunks keeps the rounding error of a long sum small.
  constexpr Index kChunk = 128;
  for (Index start = 0; start < rows; start += kChunk) {
    ColumnBlock chunk = splat_block(Fold::identity);
    for (Index row = start, end = min(rows, start + kChunk); row < end; ++row) {
      for_each_part(count, [&](int part, int at, int lanes) {
        const Vec value = fold.map(load_floats(from + row * step + at, lanes), part);
        chunk.part[part] = Fold::merge(chunk.part[part], value);
      });
    }
    EI_UNROLL
    for (int part = 0; part < kBlockParts; ++part) {
      total.part[part] = Fold::merge(total.part[part], chunk.part[part]);
    }
  }
}

// Folds a contiguous line, leaving a result in each lane for fold_lanes.
template <class Fold, class T>
EI_INLINE Vec fold_vectors(const Fold& fold, const T* from, Index length) {
  Vec result = splat(Fold::identity);
  const Index blocks = length / kBlockWidth;
  if (blocks > 0) {
    ColumnBlock total = splat_block(Fold::identity);
    fold_columns(fold, from, blocks, kBlockWidth, kBlockWidth, total);
    result = Fold::merge(Fold::merge(total.part[0], total.part[1]),
                         Fold::merge(total.part[2], total.part[3]));
  }
  for_each_vector(length % kBlockWidth, [&](Index at, int count) {
    const Vec value = fold.map(load_floats(from + blocks * kBlockWidth + at, count), 0);
    result = Fold::merge(result, first_lanes(value, count, Fold::identity));
  });
  return result;
}

template <class Fold>
EI_INLINE float fold_line(const Fold& fold, const float* from, Index length) {
  return fold_lanes<Fold>(fold_vectors(fold, from, length));
}

}  // namespace EI_NAMESPACE
