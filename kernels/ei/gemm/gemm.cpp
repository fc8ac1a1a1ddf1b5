// The driver: divides a Gemm into panels and tiles, whatever its microkernel.
#include "ei/gemm/gemm.h"

namespace EI_NAMESPACE {
namespace {

// The result may point past the end of its buffer; a prefetch there does nothing.
const void* beyond(const void* start, Index bytes) {
  return reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(start) + bytes);
}

// What to fetch while panel number `index` is in use.
MemoryRange wanted_next(const Gemm& gemm, const Panel& panel, int index, Index channel_bytes) {
  const int width = gemm.weights.panel_channels();
  if (gemm.next_inputs.bytes > 0) {
    const int panels = (gemm.output.channels + width - 1) / width, for_inputs = (panels + 1) / 2;
    const bool early = index < for_inputs;
    const MemoryRange& whole = early ? gemm.next_inputs : gemm.next_outputs;
    const Index bytes = whole.bytes / (early ? for_inputs : panels - for_inputs);
    return {beyond(whole.start, bytes * (early ? index : index - for_inputs)), bytes};
  }
  if (gemm.prefetch_bytes == 0) return {panel.weights, 0};
  return {beyond(panel.weights, max(channel_bytes * width, gemm.prefetch_bytes)),
          channel_bytes * panel.vectors * gemm.weights.lanes()};
}

// Tiles of two heights, one apart: a stub of one or two rows would wait on its own sums.
struct Tiling {
  Tiling(int rows, int tallest)
      : tiles((rows + tallest - 1) / tallest),
        height(rows / tiles),
        in_taller((rows - tiles * height) * (height + 1)) {}

  int tiles, height, in_taller;
};

void multiply_panels(const Gemm& gemm) {
  const Microkernel& microkernel = *gemm.weights.microkernel;
  const int lanes = gemm.weights.lanes(), width = gemm.weights.panel_channels();
  const int rows = gemm.output.pixels, channels = gemm.output.channels;
  const Index depth = gemm.weights.padded(gemm.total_depth());
  const Index channel_bytes = depth * microkernel.packing.weight_bytes;
  const Index turns = max(depth / microkernel.depth_step, 1);
  const int vector_bytes_per_turn =
      microkernel.depth_step * lanes *
      (microkernel.widen_panel ? 4 : microkernel.packing.weight_bytes);

  Panel panel{nullptr, gemm.weights.panel_vectors, gemm.output, 0, 0, 0};
  panel.output.channels = 0;
  Tiling tiling(rows, gemm.weights.tile_rows());
  TileLoop taller = nullptr, shorter = nullptr;
  for (int channel = 0, index = 0; channel < channels; channel += width, ++index) {
    if (const int count = static_cast<int>(min(channels - channel, width));
        count != panel.output.channels) {
      panel.output.channels = count;
      if (count < width) {
        panel.vectors = (count + lanes - 1) / lanes;
        tiling = Tiling(rows, microkernel.tile.rows_for(panel.vectors));
      }
      if (tiling.in_taller > 0) taller = microkernel.tile_loop(gemm, panel, tiling.height + 1);
      shorter = microkernel.tile_loop(gemm, panel, tiling.height);
    }
    panel.weights = beyond(gemm.weights.values, channel * channel_bytes);
    panel.output.offset = gemm.output.offset + channel;
    panel.first_channel = gemm.first_channel + channel;

    // Spread over all the tiles, so that memory is busy all the time that the multipliers are.
    const MemoryRange next = wanted_next(gemm, panel, index, channel_bytes);
    const Index most = prefetches_for(vector_bytes_per_turn * panel.vectors) * kCacheLine;
    panel.prefetch = reinterpret_cast<std::uintptr_t>(next.start);
    panel.prefetch_step = next.bytes ? min(divide_up(next.bytes, tiling.tiles * turns), most) : 0;

    if (rows == 1 && microkernel.single_row) {
      microkernel.single_row(gemm, panel, 0, 1);
      continue;
    }
    if (microkernel.widen_panel) {
      microkernel.widen_panel(gemm, panel, reinterpret_cast<float*>(gemm.staging));
      panel.weights = gemm.staging;
    }
    if (tiling.in_taller > 0) taller(gemm, panel, 0, tiling.in_taller);
    shorter(gemm, panel, tiling.in_taller, rows);
  }
}

// Converts the inputs once, for all the panels.
Gemm with_packed_inputs(const Gemm& gemm) {
  const Index rows = gemm.output.pixels, pitch = gemm.weights.packed_pitch(gemm.total_depth());
  std::byte* const start = gemm.staging + gemm.weights.row_sum_bytes(rows);
  auto* const table = reinterpret_cast<const void**>(start);
  std::byte* const packed = start + PackedWeights::pointer_table_bytes(rows);
  gemm.weights.microkernel->pack_inputs(gemm, packed, pitch);
  for (Index row = 0; row < rows; ++row) table[row] = packed + row * pitch;
  Gemm result = gemm;
  result.inputs = table;
  result.input_offset = 0;
  result.runs = 1;
  result.depth = static_cast<int>(gemm.total_depth());
  result.last_depth = -1;
  return result;
}

void multiply_operands(const Gemm& gemm) {
  const auto sum_row = gemm.weights.microkernel->sum_row;
  if (!sum_row || !gemm.epilogue->has_weight_zeros()) return multiply_panels(gemm);
  auto* const sums = reinterpret_cast<std::int32_t*>(gemm.staging);
  for (Index row = 0; row < gemm.output.pixels; ++row) sums[row] = sum_row(gemm, row);
  Gemm summed = gemm;
  summed.row_sums = sums;
  multiply_panels(summed);
}

}  // namespace

void multiply(const Gemm& gemm) {
  if (gemm.output.pixels == 0) return;
  gemm.weights.packs_inputs ? multiply_operands(with_packed_inputs(gemm)) : multiply_operands(gemm);
  if (gemm.epilogue->needs_finish()) gemm.weights.microkernel->finish(*gemm.epilogue, gemm.output);
}

}  // namespace EI_NAMESPACE
