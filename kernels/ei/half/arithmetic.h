// Products in half-precision arithmetic, between inputs and outputs that are floats.
//
// A sum's error grows with its length, so only short stretches are summed in halves, and those are
// added up in fp32. An overflow gives NaN: a clamp or a sigmoid would hide an infinity.
#pragma once

#include "ei/conv/product.h"

#if !defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
#error "The profile has the CPU feature asimdhp, so its compiler_flags need +fp16 in -march"
#endif

namespace EI_NAMESPACE {

// Set `values`, `scales` and `staging_offset`. Vectors of channels have twice kLanes.
// Staging: for each pixel, its inputs as halves, rounded up to whole vectors.
struct HalfPanels : Panels {
  HalfPanels();
};

}  // namespace EI_NAMESPACE
