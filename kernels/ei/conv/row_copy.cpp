#include "ei/conv/row_copy.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kInterleaved = 16;

// The fixed count lets the compiler do this with vector shuffles.
template <class T>
EI_INLINE void interleave_planes(const T* __restrict red, const T* __restrict green,
                                 const T* __restrict blue, T* __restrict to) {
  for (int x = 0; x < kInterleaved; ++x) {
    to[3 * x] = red[x];
    to[3 * x + 1] = green[x];
    to[3 * x + 2] = blue[x];
  }
}

template <class T>
void interleave(const AnyInput& input, const void* start, Index channel_pitch, Index pixels,
                void* target) {
  const Index channels = input.channels, pixel_pitch = input.pixel_pitch / Index{sizeof(T)};
  const auto* const from = static_cast<const T*>(start);
  auto* const to = static_cast<T*>(target);
  if (pixel_pitch == channels && (channel_pitch == 1 || channels == 1)) {
    std::memcpy(to, from, pixels * channels * sizeof(T));
  } else if (channels == 3 && pixel_pitch == 1 && pixels >= kInterleaved) {
    for_vectors<kInterleaved>(pixels, [=](Index x) {
      interleave_planes(from + x, from + x + channel_pitch, from + x + 2 * channel_pitch,
                        to + 3 * x);
    });
  } else {
    for (Index x = 0; x < pixels; ++x) {
      for (Index c = 0; c < channels; ++c) {
        to[x * channels + c] = from[x * pixel_pitch + c * channel_pitch];
      }
    }
  }
}

}  // namespace

void copy_row(const AnyInput& input, Index channel_pitch, int image, int y, Range columns,
              Byte padding, void* target) {
  const Index pixel_bytes = input.channels * input.element_bytes;
  const Range real{max(columns.begin, 0), min(columns.end, input.width)};
  if (!input.has_row(y) || real.size() <= 0) {
    std::memset(target, padding, columns.size() * pixel_bytes);
    return;
  }
  const Index before = (real.begin - columns.begin) * pixel_bytes;
  std::memset(target, padding, before);
  std::byte* const to = static_cast<std::byte*>(target) + before;
  const auto copy = input.element_bytes == 4   ? interleave<float>
                    : input.element_bytes == 2 ? interleave<Half>
                                               : interleave<Byte>;
  copy(input, input.row(image, y) + real.begin * input.pixel_pitch, channel_pitch, real.size(), to);
  std::memset(to + real.size() * pixel_bytes, padding, (columns.end - real.end) * pixel_bytes);
}

}  // namespace EI_NAMESPACE
