// Channels-last images, of any type of element.
#pragma once

#include "ei/simd/base.h"

namespace EI_NAMESPACE {

// Pitches count elements. An image that holds fewer rows than its height is a ring.
template <class T>
struct Image {
  T* data = nullptr;
  int batch = 0, height = 0, width = 0, channels = 0;
  Index image_pitch = 0, row_pitch = 0, pixel_pitch = 0;
  int rows_held = 0;

  T* row(int image, int y) const {
    return data + image * image_pitch + (y < rows_held ? y : y % rows_held) * row_pitch;
  }
  bool has_row(int y) const { return y >= 0 && y < height; }
  bool has_column(int x) const { return x >= 0 && x < width; }

  // The same pixels, taken as elements of another type.
  template <class Other>
  constexpr Image<Other> as() const {
    const auto pitch = [](Index own) { return own * Index{sizeof(T)} / Index{sizeof(Other)}; };
    using Void = std::conditional_t<std::is_const_v<T>, const void, void>;
    return {static_cast<Other*>(static_cast<Void*>(data)),
            batch,
            height,
            width,
            channels,
            pitch(image_pitch),
            pitch(row_pitch),
            pitch(pixel_pitch),
            rows_held};
  }

  template <class Other, class = std::enable_if_t<std::is_same_v<Other, const T>>>
  constexpr operator Image<Other>() const {
    return as<Other>();
  }
};

// An image as bytes, for code that only finds pixels and leaves their values to a microkernel.
template <class Bytes>
struct AnyImage : Image<Bytes> {
  AnyImage() = default;
  template <class T>
  constexpr AnyImage(const Image<T>& typed)
      : Image<Bytes>(typed.template as<Bytes>()), element_bytes(sizeof(T)) {}

  int element_bytes = 0;
};

using AnyInput = AnyImage<const std::byte>;
using AnyOutput = AnyImage<std::byte>;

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
