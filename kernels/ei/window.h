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

  constexpr Window strided(int down, int across) const {
    return with(&WindowAxis::stride, down, across);
  }
  constexpr Window dilated(int down, int across) const {
    return with(&WindowAxis::dilation, down, across);
  }
  constexpr Window padded(int top, int left) const { return with(&WindowAxis::pad, top, left); }

  constexpr Window strided(int both) const { return strided(both, both); }
  constexpr Window dilated(int both) const { return dilated(both, both); }
  constexpr Window padded(int both) const { return padded(both, both); }

 private:
  constexpr Window with(int WindowAxis::* field, int for_y, int for_x) const {
    Window changed = *this;
    changed.y.*field = for_y;
    changed.x.*field = for_x;
    return changed;
  }
};

// As in window(3, 3).strided(2).padded(1).
constexpr Window window(int height, int width) { return {{height}, {width}}; }

}  // namespace EI_NAMESPACE
