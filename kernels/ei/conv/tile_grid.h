// Divides an image into the tiles of a Winograd convolution.
#pragma once

#include "ei/image.h"

namespace EI_NAMESPACE {

// A tile's first pixel.
struct TilePlace {
  int image, y, x;
};

// Tiles are numbered through the whole batch. The last ones may hang over the image's edges.
struct TileGrid {
  template <class T>
  TileGrid(const Image<T>& output, int tile_height, int tile_width)
      : height(tile_height),
        width(tile_width),
        across(divide_up(output.width, width)),
        per_image(divide_up(output.height, height) * across),
        count(output.batch * per_image) {}

  TilePlace place(Index tile) const {
    const Index within = tile % per_image;
    return {static_cast<int>(tile / per_image), static_cast<int>(within / across) * height,
            static_cast<int>(within % across) * width};
  }

  int height, width;
  Index across, per_image, count;
};

// The pixels of a patch of `image`, with `outside` for those past its edges.
template <int Height, int Width, class T, class Pointer>
EI_INLINE void find_pixels(const Image<T>& image, TilePlace place, T* outside, Pointer* pixels) {
  for (int y = place.y; y < place.y + Height; ++y) {
    T* row = image.has_row(y) ? image.row(place.image, y) : nullptr;
    for (int x = place.x; x < place.x + Width; ++x) {
      *pixels++ = row && image.has_column(x) ? row + x * image.pixel_pitch : outside;
    }
  }
}

}  // namespace EI_NAMESPACE
