// Separable resizing that streams through a frame of any size in a fixed amount of stack.
#pragma once

#include "ei/vision/number_type.h"
#include "ei/vision/pixels.h"
#include "ei/vision/taps.h"

namespace EI_NAMESPACE {

// Bounds how far a side may shrink: about 1000 times with bilinear, 500 with bicubic and 340 with
// Lanczos.
constexpr int kMaxTaps = 2048;

struct ResizeAxis {
  int source_size, resized_size;
  int begin, end;  // The part of the resized picture that is wanted.
  Index stride;    // Between its pixels in the result, in elements.
};

// Pixel (x.begin, y.begin) of the resized picture goes to origin[c], as level * gain + offset.
// Channels are red, green and blue; a reader's one grey channel goes to all of them.
struct ResizeTarget {
  int channels;
  void* origin[3];
  NumberType element;
  float gain[3], offset[3];
};

// False, with nothing written, if a pixel would need more than kMaxTaps.
bool resize(const PixelReader& reader, Filter filter, const ResizeAxis& x, const ResizeAxis& y,
            const ResizeTarget& target);

}  // namespace EI_NAMESPACE
