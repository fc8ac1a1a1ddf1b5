// Pools each of some boxes of an image into a grid of bins: RoiAlign and MaxRoiPool.
#pragma once

#include <cstdint>

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

// The first two take bilinear samples of a bin, and the last its whole pixels.
enum class RegionMode { average, max, max_of_pixels };

// All operands are dense, with channels last. A box gives NaN if its image is out of range, if a
// corner is not finite, or if it needs more samples along an axis of a bin than kMaxRegionSamples.
struct RegionPool {
  const float* input = nullptr;
  const float* boxes = nullptr;          // [box][left, top, right, bottom]
  const std::int64_t* images = nullptr;  // [box]
  float* output = nullptr;
  RegionMode mode = RegionMode::average;
  Index batch = 0, height = 0, width = 0, channels = 0;
  Index box_count = 0, rows = 0, columns = 0;
  Index samples = 0;  // Along each axis of a bin. 0: one for each pixel that it spans.
  float scale = 1;    // From the boxes' units to pixels.
  bool half_pixel = false;
};

constexpr Index kMaxRegionSamples = 4096;

void run(const Workers& workers, const RegionPool& op);

}  // namespace EI_NAMESPACE
