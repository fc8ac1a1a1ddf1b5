#include "ei/integer/winograd.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kPositions = 36;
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

struct Place {
  Index image, y, x;
};

Place place_of(const Extent& extent, Index tile) {
  const Index across = divide_up(extent.width, 4), down = divide_up(extent.height, 4);
  return {tile / (across * down), tile / across % down * 4, tile % across * 4};
}

void transform_tile_in(const IntegerWinograd& op, Place place, const Byte* padding,
                       std::int16_t* to) {
  const InputBytes& input = op.direct.input;
  const Byte* pixels[6][6];
  for (int row = 0; row < 6; ++row) {
    const Index y = op.direct.window.y.first(place.y) + row;
    for (int column = 0; column < 6; ++column) {
      const Index x = op.direct.window.x.first(place.x) + column;
      const bool inside = input.has_row(y) && x >= 0 && x < input.width;
      pixels[row][column] = inside ? input.row(place.image, y) + x * input.pixel_pitch : padding;
    }
  }
  const Byte flip = op.direct.input_encoding.flip() ^ 0x80;
  const Index position_pitch = op.position_pitch;
  for (int first = 0; first < input.channels; first += 2 * kLanes) {
    const Index channel = min(first, input.channels - 2 * kLanes);
    Shorts half[6][6];
    for (int x = 0; x < 6; ++x) {
      Shorts column[6];
      EI_UNROLL
      for (int y = 0; y < 6; ++y) column[y] = (Shorts)widen_signed(pixels[y][x] + channel, flip);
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

// `products` are one tile's, for `count` channels from `channel`.
void transform_tile_out(const IntegerConv& op, Place place, const IntVec* products, Index channel,
                        int count, const Rounding rounding) {
  const Scaling scaling = op.scaling.from(channel);
  Vec real[4][4][kWideTileVectors];
  for (int v = 0; v * kLanes < count; ++v) {
    WrappingVec half[6][4];
    EI_UNROLL
    for (int x = 0; x < 6; ++x) {
      WrappingVec column[6];
      EI_UNROLL
      for (int y = 0; y < 6; ++y) {
        column[y] = (WrappingVec)products[(y * 6 + x) * kWideTileVectors + v];
      }
      transform_output(column, half[x]);
    }
    const auto bias = load_as<IntVec>(scaling.bias + v * kLanes);
    const Vec scale = load(scaling.scale + v * kLanes), offset = load(scaling.offset + v * kLanes);
    EI_UNROLL
    for (int y = 0; y < 4; ++y) {
      WrappingVec row[6], result[4];
      EI_UNROLL
      for (int x = 0; x < 6; ++x) row[x] = half[x][y];
      transform_output(row, result);
      EI_UNROLL
      for (int x = 0; x < 4; ++x) {
        const IntVec sum = (IntVec)(result[x] * kInverseOfNine) >> 6;
        real[y][x][v] = to_float((IntVec)((WrappingVec)sum + (WrappingVec)bias)) * scale + offset;
      }
    }
  }
  const Extent extent = op.extent;
  const Destination output = op.output.from(0, channel);
  const Index rows = min(4, extent.height - place.y);
  const Index columns = min(4, extent.width - place.x);
  for (Index y = 0; y < rows; ++y) {
    const Index first = (place.image * extent.height + place.y + y) * extent.width + place.x;
    for (Index x = 0; x < columns; ++x) {
      if (count == kWideTileChannels && !output.is_float()) {
        rounding.store(output.bytes(first + x), real[y][x], kWideTileChannels);
        continue;
      }
      for (int at = 0; at < count; at += kLanes) {
        const auto lanes = static_cast<int>(min(count - at, kLanes));
        output.write(first + x, at, real[y][x][at / kLanes], lanes, rounding);
      }
    }
  }
}

void compute_block(const IntegerWinograd& op, Range tiles, Range panels, std::byte* scratch) {
  const IntegerConv& conv = op.direct;
  constexpr Index kTileProducts = kPositions * kWideTileVectors;
  WideProducts products;
  products.outputs = reinterpret_cast<IntVec*>(scratch);
  auto* inputs = reinterpret_cast<std::int16_t*>(products.outputs + op.block_tiles * kTileProducts);
  auto* padding = reinterpret_cast<Byte*>(inputs + kPositions * op.position_pitch);
  std::memset(padding, conv.input_encoding.zero() ^ conv.input_encoding.flip(),
              conv.input.channels);
  for (Index slot = 0; slot < tiles.size(); ++slot) {
    transform_tile_in(op, place_of(conv.extent, tiles.begin + slot), padding,
                      inputs + slot * op.tile_pitch);
  }

  products.matrices = kPositions;
  products.rows = static_cast<int>(tiles.size());
  products.depth = round_up(conv.input.channels, kWideDepthUnit);
  products.inputs = inputs;
  products.row_pitch = op.tile_pitch;
  products.matrix_pitch = op.position_pitch;
  products.prefetch_bytes = conv.prefetch_bytes;
  const Rounding rounding = conv.output.rounding();
  for (Index panel = panels.begin; panel < panels.end; ++panel) {
    const Index channel = panel * kWideTileChannels;
    const auto count = static_cast<int>(min(conv.extent.channels - channel, kWideTileChannels));
    products.vectors = (count + kLanes - 1) / kLanes;
    products.weights =
        reinterpret_cast<const std::int16_t*>(conv.weights) + channel * kPositions * products.depth;
    multiply(products);
    for (Index slot = 0; slot < tiles.size(); ++slot) {
      transform_tile_out(conv, place_of(conv.extent, tiles.begin + slot),
                         products.outputs + slot * kTileProducts, channel, count, rounding);
    }
  }
}

}  // namespace

void run(const Workers& workers, const IntegerWinograd& op) {
  const IntegerConv& conv = op.direct;
  if (!*op.is_transformed) return run(workers, conv);
  const Index tiles =
      conv.input.batch * divide_up(conv.extent.height, 4) * divide_up(conv.extent.width, 4);
  const Index panels = divide_up(conv.extent.channels, kWideTileChannels);
  for_blocks(workers, tiles, op.block_tiles, panels, conv.split_channels,
             [&](Range own_tiles, Range own_panels, std::byte* scratch) {
               compute_block(op, own_tiles, own_panels, scratch);
             });
}

}  // namespace EI_NAMESPACE
