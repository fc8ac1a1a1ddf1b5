// A window that slides over three spatial axes; fewer are padded with leading axes of length one.
#pragma once

#include "ei/ops/axes.h"
#include "ei/window.h"

namespace EI_NAMESPACE {

using Position = std::array<Index, 3>;

struct WindowNd {
  Index batch = 1;
  Position input_size{}, output_size{};
  std::array<Index, 4> input_step{}, output_step{};  // Batch first.
  std::array<WindowAxis, 3> axes{};

  Index taps() const { return Index{axes[0].kernel} * axes[1].kernel * axes[2].kernel; }
  Index start(int axis, Index output) const { return output * axes[axis].stride - axes[axis].pad; }

  // The taps of one output position that fall on input positions `low` to `high`.
  Range taps_within(int axis, Index output, Index low, Index high) const {
    const Index first = start(axis, output), kernel = axes[axis].kernel, gap = axes[axis].dilation;
    const Index begin = first < low ? divide_up(low - first, gap) : 0;
    const bool fits = first + (kernel - 1) * gap < high;
    return {begin, max(begin, fits ? kernel : divide_up(high - first, gap))};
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
void for_each_pixel(const Workers& workers, const WindowNd& window, Index cost, const Body& body) {
  const Position& size = window.output_size;
  const auto& step = window.output_step;
  workers.for_ranges(
      window.batch * size[0] * size[1] * size[2], cost, [&](Range range, std::byte*) {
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
void for_each_tap(const WindowNd& window, const Position& at, const Body& body) {
  const Range deep = window.taps_inside(0, at[0]), high = window.taps_inside(1, at[1]),
              wide = window.taps_inside(2, at[2]);
  for (Index z = deep.begin; z < deep.end; ++z) {
    for (Index y = high.begin; y < high.end; ++y) {
      for (Index x = wide.begin; x < wide.end; ++x) {
        body(Position{window.start(0, at[0]) + z * window.axes[0].dilation,
                      window.start(1, at[1]) + y * window.axes[1].dilation,
                      window.start(2, at[2]) + x * window.axes[2].dilation});
      }
    }
  }
}

}  // namespace EI_NAMESPACE
