// What the sliding-window kernels share: channels-last images and the window itself.
#pragma once

#include "ei/runtime/workers.h"
#include "ei/simd/simd.h"
#include "ei/window.h"

namespace EI_NAMESPACE {

// Pitches count floats. An image that holds fewer rows than its height is a ring.
template <class Float>
struct Image {
  Float* data = nullptr;
  int batch = 0, height = 0, width = 0, channels = 0;
  Index image_pitch = 0, row_pitch = 0, pixel_pitch = 0;
  int rows_held = 0;

  Float* row(int image, int y) const {
    return data + image * image_pitch + (y < rows_held ? y : y % rows_held) * row_pitch;
  }
  bool has_row(int y) const { return y >= 0 && y < height; }
  bool has_column(int x) const { return x >= 0 && x < width; }
};

using InputImage = Image<const float>;
using OutputImage = Image<float>;

// Calls body(channel) for whole vectors that cover `channels`, at least kLanes of them. The last
// one overlaps its neighbour rather than being partial.
template <class Body>
EI_INLINE void for_vectors(int channels, const Body& body) {
  for (int channel = 0; channel < channels; channel += kLanes) {
    body(min(channel, channels - kLanes));
  }
}

// Runs a kernel that has compute_rows() with the output's rows shared among the threads.
template <class Op>
void run_by_rows(const Workers& workers, const Op& op) {
  const auto& output = op.output;
  const Index row_cost = Index{output.width} * output.channels * op.window.y.kernel;
  workers.for_ranges(Index{output.batch} * output.height, row_cost,
                     [&](Range rows, std::byte* scratch) {
                       while (rows.size() > 0) {
                         const Index y = rows.begin % output.height;
                         const Index count = min(rows.size(), output.height - y);
                         const auto image = static_cast<int>(rows.begin / output.height);
                         compute_rows(op, image, Range{y, y + count}, scratch);
                         rows.begin += count;
                       }
                     });
}

}  // namespace EI_NAMESPACE
