// Half-precision weights that are widened in registers, each time that they are read.
#pragma once

#include "ei/conv/product.h"

namespace EI_NAMESPACE {

// Set `values` and `scales`.
struct WidenedPanels : Panels {
  WidenedPanels();
};

}  // namespace EI_NAMESPACE
