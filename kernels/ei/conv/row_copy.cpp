#include "ei/conv/row_copy.h"

namespace EI_NAMESPACE {
namespace {

// The fixed count lets the compiler do this with vector shuffles.
EI_INLINE void interleave_planes(const float* __restrict red, const float* __restrict green,
                                 const float* __restrict blue, float* __restrict to) {
  for (int x = 0; x < 16; ++x) {
    to[3 * x] = red[x];
    to[3 * x + 1] = green[x];
    to[3 * x + 2] = blue[x];
  }
}

void interleave(const float* from, Index pixel_pitch, Index channel_pitch, Index channels,
                Index pixels, float* to) {
  if (pixel_pitch == channels && (channel_pitch == 1 || channels == 1)) {
    std::memcpy(to, from, pixels * channels * sizeof(float));
    return;
  }
  Index x = 0;
  for (; channels == 3 && pixel_pitch == 1 && x + 16 <= pixels; x += 16) {
    const float* red = from + x;
    interleave_planes(red, red + channel_pitch, red + 2 * channel_pitch, to + 3 * x);
  }
  for (; x < pixels; ++x) {
    for (Index c = 0; c < channels; ++c) {
      to[x * channels + c] = from[x * pixel_pitch + c * channel_pitch];
    }
  }
}

}  // namespace

void copy_row(const InputImage& input, Index channel_pitch, int image, int y, Range columns,
              float* to) {
  const Index channels = input.channels;
  const Range real{max(columns.begin, 0), min(columns.end, input.width)};
  if (!input.has_row(y) || real.size() <= 0) {
    std::memset(to, 0, columns.size() * channels * sizeof(float));
    return;
  }
  const Index before = (real.begin - columns.begin) * channels;
  const Index after = (columns.end - real.end) * channels;
  std::memset(to, 0, before * sizeof(float));
  interleave(input.row(image, y) + real.begin * input.pixel_pitch, input.pixel_pitch, channel_pitch,
             channels, real.size(), to + before);
  std::memset(to + before + real.size() * channels, 0, after * sizeof(float));
}

}  // namespace EI_NAMESPACE
