// Stands in for a camera driver: a grey scene with a red and a blue square.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "edgeinfer_types.h"

class SimulatedCamera {
 public:
  // `format` is RGB, BGRA or NV12. The squares lie `top` pixels down.
  SimulatedCamera(edgeinfer_pixel_format format, int top) : format_(format) {
    stride_ = kWidth * (format == EDGEINFER_RGB ? 3 : format == EDGEINFER_BGRA ? 4 : 1) + kPadding;
    bytes_.assign(stride_ * kHeight * 3 / 2, 128);
    paint(60, top, kRed);
    paint(400, top, kBlue);
  }

  edgeinfer_frame capture() const {
    edgeinfer_frame frame{};
    frame.pixels = bytes_.data();
    frame.width = kWidth;
    frame.height = kHeight;
    frame.stride = stride_;
    frame.format = format_;
    return frame;
  }

 private:
  struct Colour {
    std::uint8_t rgb[3], yuv[3];
  };
  static constexpr Colour kRed{{255, 0, 0}, {81, 90, 240}}, kBlue{{0, 0, 255}, {41, 240, 110}};
  static constexpr int kWidth = 640, kHeight = 480, kPadding = 32, kSquare = 160;

  void paint(int left, int top, const Colour& colour) {
    for (int y = top; y < top + kSquare; ++y) {
      std::uint8_t* row = &bytes_[y * stride_];
      for (int x = left; x < left + kSquare; ++x) {
        if (format_ == EDGEINFER_RGB) {
          std::copy_n(colour.rgb, 3, row + 3 * x);
        } else if (format_ == EDGEINFER_BGRA) {
          std::reverse_copy(colour.rgb, colour.rgb + 3, row + 4 * x);
        } else {
          row[x] = colour.yuv[0];
          std::copy_n(colour.yuv + 1, 2, &bytes_[(kHeight + y / 2) * stride_ + x / 2 * 2]);
        }
      }
    }
  }

  edgeinfer_pixel_format format_;
  int stride_;
  std::vector<std::uint8_t> bytes_;
};
