// Gathers part of a row of an image of few channels, whatever its layout, into dense pixels.
#pragma once

#include "ei/conv/image.h"

namespace EI_NAMESPACE {

// `y` and `columns` may reach into the padding, which is written as zeros.
void copy_row(const InputImage& input, Index channel_pitch, int image, int y, Range columns,
              float* to);

}  // namespace EI_NAMESPACE
