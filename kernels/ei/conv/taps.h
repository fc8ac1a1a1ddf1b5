// Which taps of a window miss the padding.
#pragma once

#include "ei/window.h"

namespace EI_NAMESPACE {

// The taps of output `at` that read positions within `inside`. The range may be empty.
inline Range taps_within(const WindowAxis& axis, Index at, Range inside) {
  const int first = axis.first(at);
  if (first >= inside.begin && first + axis.span() <= inside.end) return {0, axis.kernel};
  const auto reaching = [&](Index place) {
    return min(divide_up(max(place - first, 0), axis.dilation), axis.kernel);
  };
  return {reaching(inside.begin), reaching(inside.end)};
}

}  // namespace EI_NAMESPACE
