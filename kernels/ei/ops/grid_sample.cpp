#include "ei/ops/grid_sample.h"

#include <cmath>

#include "ei/ops/fold.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kMostTaps = 4;
// Beyond any axis, and still an Index.
constexpr float kFar = 0x1p30f;

struct Tap {
  Index offset;
  float weight;
};

// The pixel that stands for `pixel`, or -1 for a zero.
Index padded(const GridSample& op, Index pixel, Index length) {
  if (pixel >= 0 && pixel < length) return pixel;
  if (op.padding == GridSample::Padding::zeros) return -1;
  if (op.padding == GridSample::Padding::border || length == 1) return pixel < 0 ? 0 : length - 1;
  // The mirrors stand on the corner pixels' centres, or else on their outer edges.
  const Index period = 2 * (op.align_corners ? length - 1 : length);
  const Index phase = (pixel % period + period) % period;
  return phase < length ? phase : period - phase - (op.align_corners ? 0 : 1);
}

float weight_at(int taps, float distance) {
  if (taps <= 2) return taps == 1 ? 1 : 1 - distance;
  constexpr float a = -0.75f;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

// Returns how many taps along this axis fall on pixels.
int taps_along(const GridSample& op, int axis, float coordinate, Tap* taps) {
  const float length = static_cast<float>(op.length[axis]);
  float place =
      op.align_corners ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;
  place = place > -kFar ? (place < kFar ? place : kFar) : -kFar;
  const float whole = op.taps == 1 ? std::nearbyint(place) : std::floor(place);
  int count = 0;
  for (int tap = -(op.taps - 1) / 2; tap <= op.taps / 2; ++tap) {
    const Index pixel = padded(op, static_cast<Index>(whole) + tap, op.length[axis]);
    const float distance = std::fabs(place - whole - static_cast<float>(tap));
    if (pixel >= 0) taps[count++] = {pixel * op.step[axis], weight_at(op.taps, distance)};
  }
  return count;
}

void sample(const GridSample& op, const float* from, const float* coordinates, float* to) {
  Tap taps[kMostTaps * kMostTaps * kMostTaps];
  int count = taps_along(op, 0, coordinates[0], taps);
  for (int axis = 1; axis < op.rank; ++axis) {
    Tap along[kMostTaps];
    const int copies = taps_along(op, axis, coordinates[axis], along);
    for (int copy = copies - 1; copy >= 0; --copy) {  // The first overwrites what they all read.
      for (int i = 0; i < count; ++i) {
        taps[copy * count + i] = {taps[i].offset + along[copy].offset,
                                  taps[i].weight * along[copy].weight};
      }
    }
    count *= copies;
  }
  float start = 0;
  for (int axis = 0; axis < op.rank; ++axis) {
    if (std::isnan(coordinates[axis])) start = coordinates[axis];
  }
  for_each_vector(op.channels, [&](Index at, int lanes) {
    Vec sum = splat(start);
    for (int i = 0; i < count; ++i) {
      sum = fma(load_first(from + taps[i].offset + at, lanes), splat(taps[i].weight), sum);
    }
    store_first(to + at, sum, lanes);
  });
}

}  // namespace

void run(const Workers& workers, const GridSample& op) {
  const Index cost = op.taps * op.rank * (op.channels + 32);
  for_each_line(workers, op.positions, cost, [&](Offsets<3> at, std::byte*) {
    sample(op, op.input + at[0], op.grid + at[2], op.output + at[1]);
  });
}

}  // namespace EI_NAMESPACE
