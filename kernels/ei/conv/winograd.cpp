#include "ei/conv/winograd.h"

#include "ei/conv/winograd_transforms.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kMostPositions = 81;

// Along one axis: a tile's inputs, and as many positions.
constexpr int patch(int outputs, int stride) { return (outputs - 1) * stride + 3; }

struct Scratch {
  Scratch(const WinogradConv& op, std::byte* bytes)
      : rows(reinterpret_cast<float**>(bytes)),
        discard(reinterpret_cast<float*>(bytes + round_up(op.block_tiles * sizeof(float*), 64))),
        planes(discard + op.tile_pitch) {}

  float** rows;
  float* discard;  // Takes the outputs that hang over the image's edge.
  float* planes;
};

// Where each position's transformed inputs lie. Its products lie one plane lower.
struct Planes {
  Planes(const WinogradConv& op, float* memory, Index shares) : data(memory) {
    positions =
        patch(op.tile_height, op.window.y.stride) * patch(op.tile_width, op.window.x.stride);
    for (Index part = 0; part < shares; ++part) {
      const Range own = share(positions, shares, part);
      for (Index at = own.begin; at < own.end; ++at) offsets[at] = (at + part + 1) * op.plane_pitch;
    }
  }

  float* data;
  int positions;
  Index offsets[kMostPositions];
};

struct Place {
  int image, y, x;
};

Index tiles_per_image(const WinogradConv& op) {
  return divide_up(op.output.height, op.tile_height) * divide_up(op.output.width, op.tile_width);
}

Place place_of(const WinogradConv& op, Index tile) {
  const Index across = divide_up(op.output.width, op.tile_width);
  const Index within = tile % tiles_per_image(op);
  return {static_cast<int>(tile / tiles_per_image(op)),
          static_cast<int>(within / across) * op.tile_height,
          static_cast<int>(within % across) * op.tile_width};
}

// The pixels of a patch of `image`, with `outside` for those past its edges.
template <int Height, int Width, class Float>
EI_INLINE void find_pixels(const Image<Float>& image, Place place, Float* outside, Float** pixels) {
  for (int y = place.y; y < place.y + Height; ++y) {
    Float* row = image.has_row(y) ? image.row(place.image, y) : nullptr;
    for (int x = place.x; x < place.x + Width; ++x) {
      *pixels++ = row && image.has_column(x) ? row + x * image.pixel_pitch : outside;
    }
  }
}

template <int Height, int Width, int Stride>
void transform_tile_in(const WinogradConv& op, Index tile, const Planes& planes, Index slot) {
  constexpr int kRows = patch(Height, Stride), kColumns = patch(Width, Stride);
  Place place = place_of(op, tile);
  place.y = op.window.y.first(place.y);
  place.x = op.window.x.first(place.x);
  const float* pixels[kRows * kColumns];
  find_pixels<kRows, kColumns>(op.input, place, op.zeros, pixels);
  float* const tile_data = planes.data + slot * op.tile_pitch;
  for_vectors(op.input.channels, [&](Index channel) {
    Vec half[kColumns][kRows];
    EI_UNROLL
    for (int x = 0; x < kColumns; ++x) {
      Vec column[kRows];
      EI_UNROLL
      for (int y = 0; y < kRows; ++y) column[y] = load(pixels[y * kColumns + x] + channel);
      transform_input(column, half[x]);
    }
    EI_UNROLL
    for (int y = 0; y < kRows; ++y) {
      Vec row[kColumns], result[kColumns];
      EI_UNROLL
      for (int x = 0; x < kColumns; ++x) row[x] = half[x][y];
      transform_input(row, result);
      EI_UNROLL
      for (int x = 0; x < kColumns; ++x) {
        store(tile_data + channel + planes.offsets[y * kColumns + x], result[x]);
      }
    }
  });
}

template <int Height, int Width, int Stride>
void transform_tile_out(const WinogradConv& op, Index tile, const Planes& planes, Index slot,
                        float* discard) {
  constexpr int kRows = patch(Height, Stride), kColumns = patch(Width, Stride);
  const Place place = place_of(op, tile);
  const Epilogue& epilogue = op.epilogue;
  float* outputs[Height * Width];
  const float* residuals[Height * Width];
  find_pixels<Height, Width>(op.output, place, discard, outputs);
  find_pixels<Height, Width>(epilogue.residual, place, op.zeros, residuals);
  const bool adds_residual = epilogue.adds_residual();
  const Vec low = epilogue.low(), high = epilogue.high();
  const float* const tile_data = planes.data + slot * op.tile_pitch;
  const Index plane_pitch = op.plane_pitch;
  for_vectors(op.output.channels, [&](Index channel) {
    Vec half[kColumns][Height];
    EI_UNROLL
    for (int x = 0; x < kColumns; ++x) {
      Vec column[kRows];
      EI_UNROLL
      for (int y = 0; y < kRows; ++y) {
        column[y] = load(tile_data + (channel - plane_pitch + planes.offsets[y * kColumns + x]));
      }
      transform_output(column, half[x]);
    }
    const Vec bias = load(op.bias + channel);
    EI_UNROLL
    for (int y = 0; y < Height; ++y) {
      Vec row[kColumns], result[Width];
      EI_UNROLL
      for (int x = 0; x < kColumns; ++x) row[x] = half[x][y];
      transform_output(row, result);
      if (adds_residual) {
        EI_UNROLL
        for (int x = 0; x < Width; ++x) result[x] += load(residuals[y * Width + x] + channel);
      }
      EI_UNROLL
      for (int x = 0; x < Width; ++x) {
        store(outputs[y * Width + x] + channel, clamp(result[x] + bias, low, high));
      }
    }
  });
  epilogue.finish(outputs, residuals, Height * Width, 0, op.output.channels);
}

void multiply_positions(const WinogradConv& op, const Planes& planes, Index tiles, Range positions,
                        std::byte* scratch) {
  float** const rows = Scratch(op, scratch).rows;
  for (Index tile = 0; tile < tiles; ++tile) rows[tile] = planes.data + tile * op.tile_pitch;
  Product product;
  product.pixels = static_cast<int>(tiles);
  product.channels = op.output.channels / op.groups;
  product.depth = op.input.channels / op.groups;
  product.inputs = product.outputs = rows;
  product.prefetch_bytes = op.prefetch_bytes;
  product.scratch = scratch;
  const Index padded_outputs = round_up(product.channels, op.weights.lanes);
  const Index group_weights = padded_outputs * product.depth;
  for (Index position = positions.begin; position < positions.end; ++position) {
    const Index across = patch(op.tile_width, op.window.x.stride);
    // Past tile + 2 along an axis, positions share the last one's weights.
    const Index matrix = min(position / across, op.tile_height + 1) * (op.tile_width + 2) +
                         min(position % across, op.tile_width + 1);
    for (Index group = 0; group < op.groups; ++group) {
      product.weights =
          op.weights.from((matrix * op.groups + group) * group_weights, group * padded_outputs);
      product.input_offset = planes.offsets[position] + group * product.depth;
      product.output_offset = planes.offsets[position] - op.plane_pitch + group * product.channels;
      multiply(product);
    }
  }
}

// One block of tiles, with each of its three stages shared among `workers`.
template <int Height, int Width, int Stride>
void compute_block(const Workers& workers, const WinogradConv& op, Range tiles, float* memory) {
  const Index threads = workers.threads;
  const Index shares = threads == 1 ? 1 : min(2 * threads, kWinogradSpares);
  const Planes planes(op, memory, shares);
  const Index parts = min(shares, tiles.size());
  workers.for_each(parts, [&](Index part, std::byte*) {
    const Range own = share(tiles.size(), parts, part);
    for (Index slot = own.begin; slot < own.end; ++slot) {
      transform_tile_in<Height, Width, Stride>(op, tiles.begin + slot, planes, slot);
    }
  });
  workers.for_each(shares, [&](Index part, std::byte* scratch) {
    multiply_positions(op, planes, tiles.size(), share(planes.positions, shares, part), scratch);
  });
  workers.for_each(parts, [&](Index part, std::byte* scratch) {
    const Range own = share(tiles.size(), parts, part);
    for (Index slot = own.begin; slot < own.end; ++slot) {
      transform_tile_out<Height, Width, Stride>(op, tiles.begin + slot, planes, slot,
                                                Scratch(op, scratch).discard);
    }
  });
}

auto block_kernel(const WinogradConv& op) {
  if (op.window.y.stride == 2)
    return op.tile_height == 4 ? compute_block<4, 4, 2> : compute_block<2, 2, 2>;
  if (op.tile_height == 4) return compute_block<4, 4, 1>;
  return op.tile_width == 4 ? compute_block<2, 4, 1> : compute_block<2, 2, 1>;
}

}  // namespace

void run(const Workers& workers, const WinogradConv& op) {
  const auto compute = block_kernel(op);
  const Index tiles = op.output.batch * tiles_per_image(op);
  Index blocks = divide_up(tiles, op.block_tiles);
  if (op.shared_planes) {
    for (Index block = 0; block < blocks; ++block) {
      compute(workers, op, share(tiles, blocks, block), op.shared_planes);
    }
    return;
  }
  blocks = min(round_up(blocks, workers.threads), tiles);
  workers.for_each(blocks, [&](Index block, std::byte* scratch) {
    Workers alone;
    alone.scratch = scratch;
    compute(alone, op, share(tiles, blocks, block), Scratch(op, scratch).planes);
  });
}

}  // namespace EI_NAMESPACE
