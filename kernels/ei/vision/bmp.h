// Uncompressed BMP files: 8-bit grey or palette, 24-bit and 32-bit, in either row order.
#pragma once

#include <cstddef>

#include "ei/vision/frame.h"

namespace EI_NAMESPACE {

// Points `frame` into the file's bytes and returns null; or returns what is wrong with the file,
// as a string literal. The bytes may be anything at all.
const char* read_bmp(const std::uint8_t* file, std::size_t size, Frame& frame);

}  // namespace EI_NAMESPACE
