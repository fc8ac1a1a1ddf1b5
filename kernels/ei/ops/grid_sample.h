// Samples a picture, a signal or a volume at positions that are known only at run time.
#pragma once

#include <array>

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

// A position that is NaN gives NaN.
struct GridSample {
  enum class Padding { zeros, border, reflection };

  const float* input = nullptr;
  const float* grid = nullptr;  // Each position's coordinates are contiguous, the last axis first.
  float* output = nullptr;
  Axes<3> positions;   // Input, output, grid.
  Index channels = 0;  // Contiguous in input and output.
  int rank = 0;
  std::array<Index, 3> length{}, step{};  // Of the input's axes, in the coordinates' order.
  int taps = 2;                           // Along each axis: 1 is nearest, 2 linear and 4 cubic.
  Padding padding = Padding::zeros;
  bool align_corners = false;
};

void run(const Workers& workers, const GridSample& op);

}  // namespace EI_NAMESPACE
