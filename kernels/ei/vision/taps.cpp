#include "ei/vision/taps.h"

#include <math.h>

namespace EI_NAMESPACE {
namespace {

double sinc(double x) {
  const double angle = x * 3.14159265358979323846;
  return x == 0 ? 1 : sin(angle) / angle;
}

// Keys' cubic with a = -1/2.
double cubic(double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

}  // namespace

AxisFilter::AxisFilter(Filter filter, int source_size, int resized_size)
    : filter_(source_size == resized_size ? Filter::nearest : filter),
      source_size_(source_size),
      step_(static_cast<double>(source_size) / resized_size),
      position_(step_ / 2) {
  const bool antialiased = filter_ != Filter::nearest && filter_ != Filter::plain_bilinear;
  widening_ = antialiased && step_ > 1 ? step_ : 1;
  radius_ = widening_ * (filter_ == Filter::lanczos ? 3 : filter_ == Filter::bicubic ? 2 : 1);
  most_taps_ = static_cast<int>(2 * radius_) + (widening_ > 1);
  if (filter_ == Filter::nearest) most_taps_ = 1;
  if (most_taps_ > source_size) most_taps_ = source_size;
}

Taps AxisFilter::taps(int index) {
  if (filter_ == Filter::nearest) {
    if (index < cursor_) {
      cursor_ = 0;
      position_ = step_ / 2;
    }
    for (; cursor_ < index; ++cursor_) position_ += step_;
    return {position_ < source_size_ ? static_cast<int>(position_) : source_size_ - 1, 1};
  }
  const double centre = (index + 0.5) * step_;
  int first = static_cast<int>(centre - radius_ + 0.5);
  int end = static_cast<int>(centre + radius_ + 0.5);
  if (first < 0) first = 0;
  if (end > source_size_) end = source_size_;
  // Rounding can only add a tap at the filter's very edge, where the weight is 0.
  return {first, end - first < most_taps_ ? end - first : most_taps_};
}

double AxisFilter::response(int index, int source) const {
  const double x = fabs((source - (index + 0.5) * step_ + 0.5) * (1 / widening_));
  switch (filter_) {
    case Filter::nearest:
      return 1;
    case Filter::bicubic:
      return cubic(x);
    case Filter::lanczos:
      return x < 3 ? sinc(x) * sinc(x / 3) : 0;
    default:
      return x < 1 ? 1 - x : 0;
  }
}

void AxisFilter::weights(int index, Taps taps, std::int32_t* to) const {
  // Sines are dear, so the first responses are kept for the second loop.
  constexpr int kKept = 64;
  double kept[kKept], total = 0;
  for (int tap = 0; tap < taps.count; ++tap) {
    const double value = response(index, taps.first + tap);
    if (tap < kKept) kept[tap] = value;
    total += value;
  }
  for (int tap = 0; tap < taps.count; ++tap) {
    const double value = tap < kKept ? kept[tap] : response(index, taps.first + tap);
    const double scaled = value / total * (1 << kWeightBits);
    to[tap] = static_cast<std::int32_t>(scaled < 0 ? scaled - 0.5 : scaled + 0.5);
  }
}

}  // namespace EI_NAMESPACE
