// A detection's mask, at the size of the frame.
#pragma once

#include "ei/vision/boxes.h"

namespace EI_NAMESPACE {

// How many floats of scratch paint_mask() needs.
constexpr Index mask_scratch(const Layout& layout) {
  return Index{layout.mask_width} * (layout.mask_height + 1);
}

// Sets the bytes of `image` that the mask covers to `value`. `found` is in pixels of the frame, and
// nothing outside its box is touched. The prototypes' sum is enlarged bilinearly.
void paint_mask(const Layout& layout, Outputs outputs, const FrameMapping& mapping,
                const Detection& found, float* scratch, std::uint8_t value, std::uint8_t* image,
                Index stride);

}  // namespace EI_NAMESPACE
