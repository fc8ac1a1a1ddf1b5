// The matrix product behind convolutions, dense layers and attention, at every precision.
#pragma once

#include "ei/gemm/epilogue.h"

namespace EI_NAMESPACE {

struct Gemm;
struct Panel;

// Rows `first` to `end`, a whole number of tiles, times one panel.
using TileLoop = void (*)(const Gemm&, Panel&, int first, int end);

// How a microkernel's weights are packed. Generated code asserts that the planner agrees.
//
// A panel is [depth / group][channel][group], with the depth padded to a multiple of depth_unit by
// zeros. The last panel is narrower: its channels are rounded up to whole vectors of `lanes`.
struct Packing {
  int weight_bytes, lanes, group, depth_unit;

  constexpr bool operator==(const Packing& other) const {
    return weight_bytes == other.weight_bytes && lanes == other.lanes && group == other.group &&
           depth_unit == other.depth_unit;
  }
};

// All that the driver knows of a precision and an instruction set. tiles.h makes one from a trait.
struct Microkernel {
  Packing packing;
  TileShape tile;
  int operand_bytes;
  int depth_step;  // Operands of each row in one turn of the inner loop.
  TileLoop (*tile_loop)(const Gemm&, const Panel&, int rows);
  Finish finish = nullptr;
  // Joins each row's runs into one run of operands, `pitch` bytes after the last row's.
  void (*pack_inputs)(const Gemm&, std::byte* to, Index pitch) = nullptr;
  // Writes the panel as floats, which its tiles then read.
  void (*widen_panel)(const Gemm&, const Panel&, float* to) = nullptr;
  // Does without widen_panel, for a GEMM of one row, and gives the same bits.
  TileLoop single_row = nullptr;
  // Adds up a row's operands. Where weights have zero points, the tiles get that in Gemm::row_sums.
  std::int32_t (*sum_row)(const Gemm&, Index row) = nullptr;
};

struct PackedWeights {
  const Microkernel* microkernel = nullptr;
  int panel_vectors = 0;  // The width of this layer's tile. Its height follows.
  const void* values = nullptr;
  // Set unless the inputs are the microkernel's operands already, in runs of whole depth units.
  bool packs_inputs = false;
  bool is_signed = false;  // For bytes that are widened to floats.

  constexpr int lanes() const { return microkernel->packing.lanes; }
  constexpr int panel_channels() const { return panel_vectors * lanes(); }
  constexpr int tile_rows() const { return microkernel->tile.rows_for(panel_vectors); }
  constexpr Index padded(Index depth) const {
    return round_up(depth, microkernel->packing.depth_unit);
  }

  // What follows `channels` channels, a whole number of vectors, of this depth.
  PackedWeights after(Index channels, Index depth) const {
    PackedWeights rest = *this;
    rest.values = static_cast<const std::byte*>(values) +
                  channels * padded(depth) * microkernel->packing.weight_bytes;
    return rest;
  }

  // Rows of a power-of-two length would crowd into a few sets of the cache.
  constexpr Index packed_pitch(Index depth) const {
    const Index bytes = padded(depth) * microkernel->operand_bytes;
    return bytes % (4 * kCacheLine) ? bytes : bytes + kCacheLine;
  }

  // What Gemm::staging must hold.
  constexpr Index staging_bytes(Index rows, Index depth) const {
    if (microkernel->widen_panel) return depth * panel_channels() * Index{sizeof(float)};
    return row_sum_bytes(rows) +
           (packs_inputs ? pointer_table_bytes(rows) + rows * packed_pitch(depth) : 0);
  }

  constexpr Index row_sum_bytes(Index rows) const {
    return microkernel->sum_row ? round_up(rows * Index{sizeof(std::int32_t)}, kCacheLine) : 0;
  }

  static constexpr Index pointer_table_bytes(Index pointers) {
    return round_up(pointers * Index{sizeof(void*)}, kCacheLine);
  }
};

struct MemoryRange {
  const void* start = nullptr;
  Index bytes = 0;
};

inline const Epilogue kNoEpilogue;

// output[pixel][channel] = epilogue(sum of inputs[pixel][k] * weights[k][channel])
//
// A pixel's inputs are `runs` runs of contiguous values, such as the taps of a window. Each is
// named by a pointer, so padding, strides and ring buffers are the caller's business.
struct Gemm {
  const void* const* inputs = nullptr;  // [pixel][run]
  Index input_offset = 0;               // Elements, added to each of those.
  int runs = 1;
  int depth = 0;                           // The length of a run.
  int last_depth = -1;                     // The length of the last run, where it differs.
  bool input_is_signed = false;            // For bytes.
  const std::int32_t* row_sums = nullptr;  // The driver's own.

  PackedWeights weights;
  std::byte* staging = nullptr;  // Aligned to a cache line.
  // While one panel is in use, those at least this far ahead are fetched. 0 fetches nothing.
  int prefetch_bytes = 0;
  // If the weights are in the cache already, what the next GEMM reads and writes is fetched.
  MemoryRange next_inputs, next_outputs;

  OutputRows output;
  const Epilogue* epilogue = &kNoEpilogue;
  Index first_channel = 0;  // In the epilogue's arrays.

  int run_depth(Index run) const { return run == runs - 1 && last_depth >= 0 ? last_depth : depth; }
  Index total_depth() const { return Index{runs - 1} * depth + run_depth(runs - 1); }
};

// One panel of a Gemm's weights, and where its results go.
struct Panel {
  const void* weights;
  int vectors;
  OutputRows output;
  Index first_channel;
  // An address, not a pointer: it may run past the last weight.
  std::uintptr_t prefetch, prefetch_step;
};

// Prefetches in each turn of an inner loop that reads this much of the weights. One for every two
// lines keeps up as soon as two tiles share a panel.
constexpr int prefetches_for(Index bytes) {
  return static_cast<int>(divide_up(bytes, 2 * kCacheLine));
}

void multiply(const Gemm& gemm);

}  // namespace EI_NAMESPACE
