// The integer matrix product behind 8-bit convolutions and dense layers.
#pragma once

#include "ei/integer/scaling.h"

namespace EI_NAMESPACE {

struct IntegerProduct {
  int pixels = 0;
  int channels = 0;
  int depth = 0;

  // A row for each pixel, which can be read up to the padded depth.
  const Operand* inputs = nullptr;
  Index input_pitch = 0;

  // Panels of kIntegerTileChannels channels, each [padded depth / kGroup][channel][kGroup], with
  // zeros for padding. The last panel is narrower: its channels rounded up to whole vectors.
  const std::int8_t* weights = nullptr;
  // While one panel is in use, those at least this far ahead are fetched. 0 fetches nothing.
  int prefetch_bytes = 0;

  Scaling scaling;
  Destination output;

  Index padded_depth() const { return round_up(depth, kDepthUnit); }
};

void multiply(const IntegerProduct& product);

}  // namespace EI_NAMESPACE
