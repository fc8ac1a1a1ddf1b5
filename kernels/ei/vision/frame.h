// A picture in someone else's memory, as a camera or decoder leaves it.
#pragma once

#include <cstdint>

#include "ei/runtime/workers.h"

namespace EI_NAMESPACE {

constexpr int kMaxFrameSide = 32768;

// Bytes in memory order. Alpha is ignored: cameras leave anything there.
enum class PixelFormat { rgb, bgr, rgba, bgra, grey, nv12, i420, yuyv, palette, xbgr };

// bt601 and bt709 have luma from 16 to 235; jpeg is BT.601 with luma from 0 to 255.
enum class YuvEncoding { bt601, bt709, jpeg };

struct Frame {
  const std::uint8_t* pixels = nullptr;  // The top row.
  int width = 0, height = 0;
  // Bytes from a row to the one below it. 0: no padding. Negative if stored bottom up.
  Index stride = 0;
  PixelFormat format = PixelFormat::rgb;
  YuvEncoding encoding = YuvEncoding::bt601;
  // NV12's UV plane, or I420's U and V planes. Null: straight after the plane before.
  const std::uint8_t* chroma[2] = {nullptr, nullptr};
  // 0: `stride` for NV12 and half of it for I420, rounded up to whole samples.
  Index chroma_stride = 0;
  // Blue, green, red and an unused byte for each entry. An index past the last is black.
  const std::uint8_t* palette = nullptr;
  int palette_size = 0;
};

// A part of a frame.
struct Region {
  int left, top, width, height;
};

// Null, or what is wrong with a frame of this size.
constexpr const char* size_fault(int width, int height) {
  const bool fits = width >= 1 && height >= 1 && width <= kMaxFrameSide && height <= kMaxFrameSide;
  return fits ? nullptr : "a frame's width and height must be from 1 to 32768";
}

}  // namespace EI_NAMESPACE
