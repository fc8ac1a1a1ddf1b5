// The usual first layer: a window seven rows high with a stride of two, over a few channels.
//
// Its even and its odd rows are filters of stride one, with four taps and three. Winograd's
// F(3, 4) down the columns gives three output rows from 11 row products in place of 21. It is not
// applied across as well, since the sums would then be too short to run at speed.
#pragma once

#include "ei/gemm/gemm.h"
#include "ei/window.h"

namespace EI_NAMESPACE {

struct StemConv {
  static constexpr int kPoints = 6;

  Image<const float> input;
  Index input_channel_pitch = 1;
  Image<float> output;  // At least kLanes channels.
  Window window;
  // Panels of floats over [even rows, odd rows][kx][channel] for each point; the odd rows have no
  // part in the last.
  PackedWeights weights;
  Epilogue epilogue;     // With no residual.
  int block_pixels = 0;  // Of one row.

  // The scratch has three pointers for each pixel of a block, a plane of its outputs for each
  // point, and two rows of its inputs for each point. Pitches count floats.
  constexpr Index pointer_bytes() const {
    return PackedWeights::pointer_table_bytes(3 * block_pixels);
  }
  constexpr Index plane_pitch() const {
    return round_up(Index{block_pixels} * output.channels, 16);
  }
  constexpr Index row_pitch() const {
    const Index columns = Index{block_pixels - 1} * window.x.stride + window.x.kernel;
    return round_up(columns * input.channels, 16);
  }
};

constexpr Index scratch_bytes(const StemConv& op) {
  return op.pointer_bytes() + 4 * op.kPoints * (op.plane_pitch() + 2 * op.row_pitch());
}

void compute_rows(const StemConv& op, int image, Range rows, std::byte* scratch);
inline void run(const Workers& workers, const StemConv& op) { run_by_rows(workers, op); }

}  // namespace EI_NAMESPACE
