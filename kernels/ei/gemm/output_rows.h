// Part of a layer's output, with a pointer for each pixel.
#pragma once

#include "ei/simd/base.h"

namespace EI_NAMESPACE {

struct OutputRows {
  int pixels = 0;
  void* const* outputs = nullptr;
  const void* const* residuals = nullptr;  // Optional; may be the outputs themselves.
  // The part starts this many elements into each pixel's output and residual.
  Index offset = 0;
  int channels = 0;
  Index first_pixel = 0;  // Counted through the whole batch. Only a trace needs it.

  template <class T>
  T* output(Index pixel) const {
    return static_cast<T*>(outputs[pixel]) + offset;
  }
  template <class T>
  const T* residual(Index pixel) const {
    return static_cast<const T*>(residuals[pixel]) + offset;
  }

  // Calls body(output, residual, count) on runs of elements. Pixels that lie end to end are one
  // run, which keeps vectors full where channels are few.
  template <class T, bool WithResidual, class Body>
  EI_INLINE void for_runs(const Body& body) const {
    const OutputRows rows = *this;
    for (Index pixel = 0; pixel < rows.pixels;) {
      T* const to = rows.output<T>(pixel);
      const T* const from = WithResidual ? rows.residual<T>(pixel) : nullptr;
      Index count = rows.channels;
      while (++pixel < rows.pixels && rows.output<T>(pixel) == to + count &&
             (!WithResidual || rows.residual<T>(pixel) == from + count)) {
        count += rows.channels;
      }
      body(to, from, count);
    }
  }
};

}  // namespace EI_NAMESPACE
