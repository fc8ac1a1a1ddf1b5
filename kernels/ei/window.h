// The sliding window of convolutions and pools.
#pragma once

#include "ei/runtime/workers.h"

namespace EI_NAMESPACE {

// Output i reads inputs first(i), first(i) + dilation and so on. `pad` is the padding before the
// axis; that after it follows from the output's size.
struct WindowAxis {
  int kernel = 1, stride = 1, dilation = 1, pad = 0;

  constexpr int first(Index output) const { return static_cast<int>(output) * stride - pad; }
  constexpr int span() const { return (kernel - 1) * dilation + 1; }
};

struct Window {
  WindowAxis y, x;
};

}  // namespace EI_NAMESPACE
