// Channels-last images of 8-bit values, signed or not.
#pragma once

#include "ei/conv/image.h"
#include "ei/integer/simd.h"

namespace EI_NAMESPACE {

template <class Void, class Element>
struct BytesOfImage {
  Void* data = nullptr;
  int batch = 0, height = 0, width = 0, channels = 0;
  Index image_pitch = 0, row_pitch = 0, pixel_pitch = 0;

  Element* row(Index image, Index y) const {
    return static_cast<Element*>(data) + image * image_pitch + y * row_pitch;
  }
  bool has_row(Index y) const { return y >= 0 && y < height; }
};

using InputBytes = BytesOfImage<const void, const Byte>;
using OutputBytes = BytesOfImage<void, Byte>;

struct Extent {
  int height = 0, width = 0, channels = 0;
};

// The part of `steps` for which start + step * stride is from 0 up to `length`. It may be empty,
// but it lies within `steps`.
inline Range steps_inside(Range steps, Index start, Index stride, Index length) {
  const auto reaching = [&](Index place) {
    const Index distance = place - start;
    return distance <= 0 ? 0 : stride == 1 ? distance : divide_up(distance, stride);
  };
  const Index begin = min(max(reaching(0), steps.begin), steps.end);
  return {begin, max(min(reaching(length), steps.end), begin)};
}

}  // namespace EI_NAMESPACE
