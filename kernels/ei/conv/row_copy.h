// Copies part of a row of an image of few channels, whatever its layout, into dense pixels.
#pragma once

#include "ei/image.h"

namespace EI_NAMESPACE {

// `y` and `columns` may reach into the padding, whose every byte is written as `padding`.
// `channel_pitch` counts elements.
void copy_row(const AnyInput& input, Index channel_pitch, int image, int y, Range columns,
              Byte padding, void* to);

}  // namespace EI_NAMESPACE
