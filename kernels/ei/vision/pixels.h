// Reads any frame format as red, green and blue, or as grey, one pixel to a vector lane.
#pragma once

#include "ei/simd/simd.h"
#include "ei/vision/frame.h"

namespace EI_NAMESPACE {

// Wider vectors would only grow the stack that resizing needs.
constexpr int kLevelLanes = kLanes < 8 ? kLanes : 8;

using Levels = std::int32_t __attribute__((vector_size(kLevelLanes * 4)));

struct Pixels {
  Levels channel[3];
};

EI_INLINE Levels clamp_to_byte(Levels value) {
  const Levels black{}, white = black + 255;
  value = value < black ? black : value;
  return value > white ? white : value;
}

class PixelReader {
 public:
  // Pixels are counted from the corner of `region`.
  PixelReader(const Frame& frame, const Region& region, bool to_grey);

  // Null, or what is wrong with the frame. Nothing may be read from a faulty one.
  const char* fault() const { return fault_; }

  // 1 if the frame or the result is grey, else 3.
  int channels() const { return to_grey_ || frame_.format == PixelFormat::grey ? 1 : 3; }

  // Lane i of to[n] gets the pixel at x = first + n, y = rows[i].
  void read_along_rows(const int* rows, int first, int count, Pixels* to) const;

  // Lane i of to[n] gets the pixel at x = columns[i], y = first + n.
  void read_down_columns(const int* columns, int first, int count, Pixels* to) const;

 private:
  // Red, green or blue; Y, U or V; or the one byte of a grey or palette frame.
  struct Component {
    const std::uint8_t* origin;
    Index stride;
    int step, x_shift, y_shift;

    const std::uint8_t* row(int y) const { return origin + (y >> y_shift) * stride; }
    int offset(int x) const { return (x >> x_shift) * step; }
  };

  const char* locate_components();
  const char* locate_chroma_planes(Index stride);
  void convert(Pixels* pixels, int count) const;

  Frame frame_;
  int left_, top_;
  bool to_grey_;
  Component components_[3] = {};
  int component_count_ = 3;
  const char* fault_;
};

}  // namespace EI_NAMESPACE
