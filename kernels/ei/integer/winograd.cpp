#include "ei/integer/winograd.h"

#include "ei/conv/tile_grid.h"
#include "ei/integer/requantise.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kPositions = IntegerWinograd::kPositions;
constexpr int kVectors = kInt16Tile.vectors, kPanelChannels = kVectors * kLanes;
constexpr std::uint32_t kInverseOfNine = 0x38e38e39;

using Shorts = VectorOf<std::int16_t, 2 * kLanes>::Type;

// Values of at most 128 grow to at most 12,800 in two of these.
EI_INLINE void transform_input(const Shorts (&d)[6], Shorts (&to)[6]) {
  const Shorts even = d[4] - d[2], odd = d[3] - d[1];
  const Shorts outer = d[4] - d[2] * 4, inner = d[3] - d[1] * 4;
  to[0] = (d[0] - d[2]) * 4 + even;
  to[1] = outer + inner;
  to[2] = outer - inner;
  to[3] = even + odd * 2;
  to[4] = even - odd * 2;
  to[5] = (d[5] - d[3]) - odd * 4;
}

// 24 times the results, given the weights' transform in the planner's winograd.py.
EI_INLINE void transform_output(const WrappingVec (&m)[6], WrappingVec (&to)[4]) {
  const WrappingVec near_sum = (m[1] + m[2]) * 2, near_difference = (m[1] - m[2]) * 2;
  const WrappingVec far_sum = m[3] + m[4], far_difference = (m[3] - m[4]) * 2;
  to[0] = m[0] + near_sum + far_sum;
  to[1] = near_difference + far_difference;
  to[2] = near_sum + far_sum * 4;
  to[3] = near_difference + (far_difference + m[5]) * 4;
}

void transform_tile_in(const IntegerWinograd& op, TilePlace place, std::int16_t* to) {
  const Image<const Byte> input = op.direct.input.as<const Byte>();
  place.y = op.direct.window.y.first(place.y);
  place.x = op.direct.window.x.first(place.x);
  const Byte* pixels[6 * 6];
  find_pixels<6, 6>(input, place, static_cast<const Byte*>(op.direct.padding), pixels);
  const Byte flip = op.direct.input_is_signed ? 0 : 0x80;
  const Index position_pitch = op.position_pitch;
  for (int first = 0; first < input.channels; first += 2 * kLanes) {
    const Index channel = min(first, input.channels - 2 * kLanes);
    Shorts half[6][6];
    for (int x = 0; x < 6; ++x) {
      Shorts column[6];
      EI_UNROLL
      for (int y = 0; y < 6; ++y)
        column[y] = (Shorts)widen_signed(pixels[y * 6 + x] + channel, flip);
      transform_input(column, half[x]);
    }
    std::int16_t* position = to + channel;
    for (int y = 0; y < 6; ++y) {
      Shorts row[6], result[6];
      EI_UNROLL
      for (int x = 0; x < 6; ++x) row[x] = half[x][y];
      transform_input(row, result);
      EI_UNROLL
      for (int x = 0; x < 6; ++x, position += position_pitch) store_as(position, result[x]);
    }
  }
}

// `sums` are one tile's, for `count` channels from `channel`.
void transform_tile_out(const DirectConv& op, TilePlace place, const IntVec* sums, Index channel,
                        int count, const Rounding rounding) {
  const Scaling scaling(op.epilogue, channel);
  IntVec raised[4][4][kVectors];
  for (int v = 0; v * kLanes < count; ++v) {
    WrappingVec half[6][4];
    EI_UNROLL
    for (int x = 0; x < 6; ++x) {
      WrappingVec column[6];
      EI_UNROLL
      for (int y = 0; y < 6; ++y) {
        column[y] = (WrappingVec)sums[(y * 6 + x) * kVectors + v];
      }
      transform_output(column, half[x]);
    }
    const auto bias = load_as<WrappingVec>(scaling.raised_bias(v * kLanes));
    EI_UNROLL
    for (int y = 0; y < 4; ++y) {
      WrappingVec row[6], result[4];
      EI_UNROLL
      for (int x = 0; x < 6; ++x) row[x] = half[x][y];
      transform_output(row, result);
      EI_UNROLL
      for (int x = 0; x < 4; ++x) {
        const IntVec sum = (IntVec)(result[x] * kInverseOfNine) >> 6;
        raised[y][x][v] = (IntVec)((WrappingVec)sum + bias);
      }
    }
  }
  void* outputs[4 * 4];
  const void* residuals[4 * 4];
  const Epilogue& epilogue = op.epilogue;
  const AnyInput& residual = epilogue.residual;
  const auto height = static_cast<int>(min(4, op.output.height - place.y)),
             width = static_cast<int>(min(4, op.output.width - place.x));
  const OutputRows rows{height * width, outputs, residuals, channel, count};
  const bool is_plain = count == kPanelChannels && epilogue.rounds_sums();
  Vec values[4 * 4 * kVectors];
  Vec* value = values;
  for (int y = 0, pixel = 0; y < height; ++y) {
    std::byte* const output_row = op.output.row(place.image, place.y + y);
    const std::byte* residual_row =
        residual.data ? residual.row(place.image, place.y + y) : nullptr;
    for (int x = 0; x < width; ++x, ++pixel) {
      outputs[pixel] = output_row + (place.x + x) * op.output.pixel_pitch;
      residuals[pixel] = residual_row + (place.x + x) * residual.pixel_pitch;
      if (is_plain) {
        IntVec one[1][kVectors];
        EI_UNROLL
        for (int v = 0; v < kVectors; ++v) one[0][v] = raised[y][x][v];
        const auto to = [&](int) { return rows.output<Byte>(pixel); };
        Requantiser<kVectors>(epilogue, channel).write(one, rounding, to, kPanelChannels);
        continue;
      }
      for (int v = 0; v * kLanes < count; ++v) {
        *value++ = scaling.at(v * kLanes)(lowered(raised[y][x][v]));
      }
    }
  }
  if (!is_plain) write_real(epilogue, rows, 0, rows.pixels, values);
  if (!epilogue.needs_finish()) return;
  if (!epilogue.before_table && !epilogue.before_addition) return finish_integer(epilogue, rows);
  // A trace takes pixels that follow one another.
  for (int y = 0; y < height; ++y) {
    const Index row = Index{place.image} * op.output.height + place.y + y;
    finish_integer(epilogue, {width, outputs + y * width, residuals + y * width, channel, count,
                              row * op.output.width + place.x});
  }
}

void compute_block(const IntegerWinograd& op, Range tiles, Range panels, std::byte* scratch) {
  const DirectConv& conv = op.direct;
  const TileGrid grid(conv.output, 4, 4);
  constexpr Index kTileSums = kPositions * kVectors;
  auto* const input_rows = reinterpret_cast<void**>(scratch);
  void** const output_rows = input_rows + op.block_tiles;
  auto* const sums = reinterpret_cast<IntVec*>(scratch + op.pointer_bytes());
  auto* const inputs = reinterpret_cast<std::int16_t*>(sums + op.block_tiles * kTileSums);
  for (Index slot = 0; slot < tiles.size(); ++slot) {
    input_rows[slot] = inputs + slot * op.tile_pitch;
    output_rows[slot] = sums + slot * kTileSums;
    transform_tile_in(op, grid.place(tiles.begin + slot), inputs + slot * op.tile_pitch);
  }

  Gemm gemm;
  gemm.inputs = input_rows;
  gemm.depth = conv.input.channels;
  gemm.prefetch_bytes = conv.prefetch_bytes;
  gemm.output = {static_cast<int>(tiles.size()), output_rows};
  const PackedWeights weights{&kInt16, kVectors, conv.weights.values};
  const Rounding rounding = rounding_of(conv.epilogue);
  for (Index panel = panels.begin; panel < panels.end; ++panel) {
    const Index channel = panel * kPanelChannels;
    const auto count = static_cast<int>(min(conv.output.channels - channel, kPanelChannels));
    gemm.output.channels = static_cast<int>(round_up(count, kLanes));
    for (Index position = 0; position < kPositions; ++position) {
      gemm.input_offset = position * op.position_pitch;
      gemm.output.offset = position * kPanelChannels;
      gemm.weights =
          weights.after(channel * kPositions + position * gemm.output.channels, gemm.depth);
      multiply(gemm);
    }
    for (Index slot = 0; slot < tiles.size(); ++slot) {
      transform_tile_out(conv, grid.place(tiles.begin + slot), sums + slot * kTileSums, channel,
                         count, rounding);
    }
  }
}

}  // namespace

void run(const Workers& workers, const IntegerWinograd& op) {
  const DirectConv& conv = op.direct;
  if (!*op.is_transformed) return run(workers, conv);
  const Index tiles = TileGrid(conv.output, 4, 4).count;
  const Index panels = divide_up(conv.output.channels, kPanelChannels);
  const Index parts = conv.split_channels ? min(panels, workers.threads) : 1;
  const Index blocks =
      min(round_up(divide_up(tiles, op.block_tiles), divide_up(workers.threads, parts)), tiles);
  workers.for_each(blocks * parts, [&](Index item, std::byte* scratch) {
    compute_block(op, share(tiles, blocks, item % blocks), share(panels, parts, item / blocks),
                  scratch);
  });
}

}  // namespace EI_NAMESPACE
