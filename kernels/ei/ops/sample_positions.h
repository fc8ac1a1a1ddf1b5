// The tables of remap.h and interpolate.h for an axis whose length varies. Those of a fixed axis
// come from generator/ops/sampling.py, by the same arithmetic.
#pragma once

#include <cstdint>

#include "ei/runtime/workers.h"

namespace EI_NAMESPACE {

enum class Transform { half_pixel, pytorch_half_pixel, align_corners, asymmetric };
enum class NearestMode { round_prefer_floor, round_prefer_ceil, floor, ceil };

struct SamplePositions {
  std::int32_t* positions = nullptr;
  // Null for the nearest position. Otherwise both have two taps for each output position.
  float* weights = nullptr;
  Index input_length = 0, output_length = 0;
  // The scale is their ratio.
  float scale_times = 1, scale_over = 1;
  Transform transform = Transform::asymmetric;
  NearestMode rounding = NearestMode::floor;

  template <class Real>
  Real coordinate(Index output) const {
    const Real x = static_cast<Real>(output), half = 0.5f;
    const Real scale = Real{scale_times} / Real{scale_over};
    if (transform == Transform::asymmetric) return x / scale;
    if (transform == Transform::align_corners) {
      return x * static_cast<Real>(input_length - 1) / static_cast<Real>(max(output_length - 1, 1));
    }
    if (transform == Transform::pytorch_half_pixel && output_length == 1) return 0;
    return (x + half) / scale - half;
  }

  std::int32_t clipped(double position) const {
    return static_cast<std::int32_t>(max(min(static_cast<Index>(position), input_length - 1), 0));
  }
};

inline double rounded(double x, NearestMode rounding) {
  if (rounding == NearestMode::round_prefer_floor) return __builtin_ceil(x - 0.5);
  if (rounding == NearestMode::round_prefer_ceil) return __builtin_floor(x + 0.5);
  return rounding == NearestMode::floor ? __builtin_floor(x) : __builtin_ceil(x);
}

inline void run(const Workers&, const SamplePositions& op) {
  for (Index at = 0; at < op.output_length; ++at) {
    if (!op.weights) {
      op.positions[at] = op.clipped(rounded(op.coordinate<float>(at), op.rounding));
      continue;
    }
    const double x = op.coordinate<double>(at), before = __builtin_floor(x);
    op.positions[2 * at] = op.clipped(before);
    op.positions[2 * at + 1] = op.clipped(before + 1);
    op.weights[2 * at] = static_cast<float>(1 - (x - before));
    op.weights[2 * at + 1] = static_cast<float>(x - before);
  }
}

}  // namespace EI_NAMESPACE
