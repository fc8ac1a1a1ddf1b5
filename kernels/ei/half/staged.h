// Half-precision weights that are widened a panel at a time, once for all of a product's tiles.
// For CPUs on which a conversion takes a multiplication's turn.
#pragma once

#include "ei/conv/product.h"

namespace EI_NAMESPACE {

// Set `values`, `scales` and `staging_offset`. Staging: one panel, as floats.
struct StagedPanels : Panels {
  StagedPanels();
};

}  // namespace EI_NAMESPACE
