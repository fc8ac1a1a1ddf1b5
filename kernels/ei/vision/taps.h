// Which source pixels make up a resized pixel along one axis, and with what weights.
#pragma once

#include <cstdint>

#include "ei/config.h"

namespace EI_NAMESPACE {

// All but plain_bilinear are Pillow's, which widen as the picture shrinks. plain_bilinear always
// blends two neighbours, as OpenCV's INTER_LINEAR does.
enum class Filter { nearest, bilinear, bicubic, lanczos, plain_bilinear };

// The fraction bits of a weight. With Pillow's number, the results are Pillow's bit for bit.
constexpr int kWeightBits = 22;

struct Taps {
  int first, count;
  int end() const { return first + count; }
};

class AxisFilter {
 public:
  AxisFilter(Filter filter, int source_size, int resized_size);

  // No pixel has more taps than this.
  int most_taps() const { return most_taps_; }

  // Whether some source pixels go unused. If so, no two pixels share a tap.
  bool skips_pixels() const { return widening_ == 1 && step_ > most_taps_; }

  // Cheapest when `index` rises from call to call.
  Taps taps(int index);

  // Writes `taps.count` weights.
  void weights(int index, Taps taps, std::int32_t* to) const;

 private:
  double response(int index, int source) const;

  Filter filter_;
  int source_size_;
  double step_;      // Source pixels from one resized pixel to the next.
  double widening_;  // Of the filter, against aliasing.
  double radius_;
  int most_taps_;
  // Pillow finds the nearest pixel by adding up steps, and its rounding decides the ties.
  int cursor_ = 0;
  double position_;
};

}  // namespace EI_NAMESPACE
