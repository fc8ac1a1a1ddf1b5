#include "ei/vision/layout.h"

#include <limits>

#include "ei/isa/portable/halves.h"
#include "ei/simd/simd.h"

namespace EI_NAMESPACE {
namespace {

// Calls body(first), with a pointer of the field's own type to a candidate's first value.
template <class Body>
EI_INLINE auto with_elements(const Field& field, Outputs outputs, Index candidate,
                             const Body& body) {
  const void* data = outputs[field.output];
  const Index at = field.offset + candidate * field.candidate_step;
  switch (field.element) {
    case NumberType::float16:
      return body(static_cast<const Half*>(data) + at);
    case NumberType::uint8:
      return body(static_cast<const std::uint8_t*>(data) + at);
    case NumberType::int8:
      return body(static_cast<const std::int8_t*>(data) + at);
    case NumberType::int32:
      return body(static_cast<const std::int32_t*>(data) + at);
    case NumberType::int64:
      return body(static_cast<const std::int64_t*>(data) + at);
    case NumberType::float32:
      break;
  }
  return body(static_cast<const float*>(data) + at);
}

template <class T>
EI_INLINE float load_one(const T* from) {
  return static_cast<float>(*from);
}

EI_INLINE float load_one(const Half* from) {
  const Half halves[4] = {*from};
  return widen_halves<VectorOf<float, 4>::Type>(halves)[0];
}

// Integers are compared as they are, many to a vector.
template <class T>
EI_INLINE auto load_vector(const T* from) {
  return load_as<typename VectorOf<T, sizeof(Vec) / sizeof(T)>::Type>(from);
}

EI_INLINE Vec load_vector(const Half* from) { return widen_halves<Vec>(from); }

template <class V>
EI_INLINE V higher(V next, V best) {
  return next > best ? next : best;
}

template <class T>
void find_highest_stored(const Field& field, const T* first, int count, float* highest) {
  using Vector = decltype(load_vector(first));
  using Lane = LaneOf<Vector>;
  constexpr int kWidth = sizeof(Vector) / sizeof(Lane);
  constexpr Lane kLowest = std::is_integral_v<Lane> ? std::numeric_limits<Lane>::min()
                                                    : -std::numeric_limits<Lane>::infinity();
  const Index values = field.values, value_step = field.value_step;

  if (field.candidate_step == 1 && count >= kWidth) {
    // Several vectors at a time, so that each class's row is read in whole cache lines.
    constexpr int kVectors = 8;
    for (int begin = 0; begin < count; begin += kVectors * kWidth) {
      Index at[kVectors];
      Vector best[kVectors];
      EI_UNROLL
      for (int n = 0; n < kVectors; ++n) {
        at[n] = min(begin + n * kWidth, count - kWidth);
        best[n] = Vector{} + kLowest;
      }
      for (Index value = 0; value < values; ++value) {
        const T* row = first + value * value_step;
        EI_UNROLL
        for (int n = 0; n < kVectors; ++n) best[n] = higher(load_vector(row + at[n]), best[n]);
      }
      Lane lanes[kVectors][kWidth];
      EI_UNROLL
      for (int n = 0; n < kVectors; ++n) store_as(lanes[n], best[n]);
      for (int n = 0; n < kVectors; ++n) {
        for (int lane = 0; lane < kWidth; ++lane) highest[at[n] + lane] = load_one(&lanes[n][lane]);
      }
    }
    return;
  }
  for (int n = 0; n < count; ++n) {
    const T* row = first + n * field.candidate_step;
    float best = -__builtin_inff();
    if (value_step == 1 && values >= kWidth) {
      Vector lanes = Vector{} + kLowest;
      for_vectors<kWidth>(values, [&](Index at) { lanes = higher(load_vector(row + at), lanes); });
      for (int lane = 0; lane < kWidth; ++lane)
        best = higher(static_cast<float>(lanes[lane]), best);
    } else {
      for (Index at = 0; at < values; ++at) best = higher(load_one(row + at * value_step), best);
    }
    highest[n] = best;
  }
}

}  // namespace

float Field::at(Outputs outputs, Index candidate, Index value) const {
  return real(with_elements(*this, outputs, candidate,
                            [&](const auto* row) { return load_one(row + value * value_step); }));
}

void Field::find_highest(Outputs outputs, Index first, int count, float* highest) const {
  with_elements(*this, outputs, first,
                [&](const auto* row) { find_highest_stored(*this, row, count, highest); });
  for (int n = 0; n < count; ++n) highest[n] = real(highest[n]);
}

void Field::accumulate(Outputs outputs, Index first, int count, Index value, float weight,
                       float* sums) const {
  with_elements(*this, outputs, first, [&](const auto* row) {
    row += value * value_step;
    const float gain = weight * scale, zero = zero_point;
    int n = 0;
    if constexpr (std::is_same_v<decltype(load_vector(row)), Vec>) {
      for (; candidate_step == 1 && n + kLanes <= count; n += kLanes) {
        store_as(sums + n, load_as<Vec>(sums + n) + (load_vector(row + n) - zero) * gain);
      }
    }
    for (; n < count; ++n) sums[n] += (load_one(row + n * candidate_step) - zero) * gain;
  });
}

void Layout::resize(int new_candidates, int width, int height) {
  Field* const fields[] = {&boxes, &objectness, &scores, &classes, &coefficients, &keypoints};
  for (Field* field : fields) {
    if (field->candidate_step != 1 || field->value_step != candidates) continue;
    field->offset = field->offset / candidates * new_candidates;
    field->value_step = new_candidates;
  }
  candidates = new_candidates;
  if (x_scale != 1) x_scale = static_cast<float>(width);
  if (y_scale != 1) y_scale = static_cast<float>(height);
  for (Grid& grid : grids) {
    if (grid.stride == 0) break;
    grid.columns = static_cast<int>(divide_up(width, grid.stride));
    grid.cells = grid.columns * static_cast<int>(divide_up(height, grid.stride));
  }
}

void Layout::resize_masks(int width, int height) {
  mask_width = width;
  mask_height = height;
  if (prototypes.value_step != 1) prototypes.value_step = Index{width} * height;
}

}  // namespace EI_NAMESPACE
