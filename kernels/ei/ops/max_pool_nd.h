// Max pooling of any element type and layout, with the place of each maximum if it is wanted.
#pragma once

#include <cstdint>

#include "ei/ops/window_nd.h"

namespace EI_NAMESPACE {

// Each window holds at least one input pixel.
template <class T>
struct MaxPoolNd {
  const T* input = nullptr;
  T* output = nullptr;
  std::int64_t* indices = nullptr;  // Optional; laid out as the output.
  WindowNd window;
  Index channels = 0, input_channel_step = 0, output_channel_step = 0;
  bool column_major = false;  // How `indices` counts the pixels of a channel.
};

template <class T>
void run(const Workers& workers, const MaxPoolNd<T>& op) {
  const Position& size = op.window.input_size;
  const auto pool = [&](Index image, const Position& at, Index offset) {
    for (Index channel = 0; channel < op.channels; ++channel) {
      const T* plane = op.input + channel * op.input_channel_step;
      T best{};
      Position place = {-1, 0, 0};
      for_each_tap(op.window, at, [&](const Position& tap) {
        const T value = plane[op.window.input_offset(image, tap)];
        if (place[0] < 0 || value > best || value != value) best = value, place = tap;
      });
      const Index target = offset + channel * op.output_channel_step;
      op.output[target] = best;
      if (!op.indices) continue;
      const Index pixel = op.column_major ? (place[2] * size[1] + place[1]) * size[0] + place[0]
                                          : (place[0] * size[1] + place[1]) * size[2] + place[2];
      op.indices[target] = (image * op.channels + channel) * size[0] * size[1] * size[2] + pixel;
    }
  };
  for_each_pixel(workers, op.window, op.channels * op.window.taps(), pool);
}

}  // namespace EI_NAMESPACE
