// A window that slides over three spatial axes; fewer are padded with leading axes of length one.
#pragma once

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

using Position = std::array<Index, 3>;

struct Sweep {
  Index batch = 1;
  Position input_size{}, output_size{};
  std::array<Index, 4> input_step{}, output_step{};  // Batch first.
  Position kernel{}, stride{}, dilation{}, pad{};

  Index taps() const { return kernel[0] * kernel[1] * kernel[2]; }
  Index start(int axis, Index output) const { return output * stride[axis] - pad[axis]; }

  // The taps of one output position that fall on input positions `low` to `high`.
  Range taps_within(int axis, Index output, Index low, Index high) const {
    const Index first = start(axis, output), gap = dilation[axis];
    const Index begin = first < low ? divide_up(low - first, gap) : 0;
    const bool fits = first + (kernel[axis] - 1) * gap < high;
    return {begin, greater(begin, fits ? kernel[axis] : divide_up(high - first, gap))};
  }

  Range taps_inside(int axis, Index output) const {
    return taps_within(axis, output, 0, input_size[axis]);
  }

  Index input_offset(Index image, const Position& at) const {
    return image * input_step[0] + at[0] * input_step[1] + at[1] * input_step[2] +
           at[2] * input_step[3];
  }
};

// Calls body(image, position, output_offset) for each output pixel, on all threads.
template <class Body>
void for_each_pixel(const Workers& workers, const Sweep& sweep, Index cost, const Body& body) {
  const Position& size = sweep.output_size;
  const auto& step = sweep.output_step;
  workers.for_ranges(sweep.batch * size[0] * size[1] * size[2], cost, [&](Range range, std::byte*) {
    for (Index pixel = range.begin; pixel < range.end;) {
      const Index row = pixel / size[2], image = row / size[1] / size[0];
      Position at = {row / size[1] % size[0], row % size[1], pixel % size[2]};
      for (; at[2] < size[2] && pixel < range.end; ++at[2], ++pixel) {
        body(image, at, image * step[0] + at[0] * step[1] + at[1] * step[2] + at[2] * step[3]);
      }
    }
  });
}

// Calls body(position) for each input pixel under the window of the output pixel `at`.
template <class Body>
void for_each_tap(const Sweep& sweep, const Position& at, const Body& body) {
  const Range deep = sweep.taps_inside(0, at[0]), high = sweep.taps_inside(1, at[1]),
              wide = sweep.taps_inside(2, at[2]);
  for (Index z = deep.begin; z < deep.end; ++z) {
    for (Index y = high.begin; y < high.end; ++y) {
      for (Index x = wide.begin; x < wide.end; ++x) {
        body(Position{sweep.start(0, at[0]) + z * sweep.dilation[0],
                      sweep.start(1, at[1]) + y * sweep.dilation[1],
                      sweep.start(2, at[2]) + x * sweep.dilation[2]});
      }
    }
  }
}

}  // namespace EI_NAMESPACE
