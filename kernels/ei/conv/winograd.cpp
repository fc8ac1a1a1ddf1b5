#include "ei/conv/winograd.h"

#include "ei/conv/tile_grid.h"
#include "ei/conv/winograd_transforms.h"
#include "ei/gemm/writer.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kMostPositions = 81;

template <class T>
struct Scratch {
  Scratch(const WinogradConv<T>& op, std::byte* bytes)
      : rows(reinterpret_cast<void**>(bytes)),
        staging(bytes + op.pointer_bytes()),
        discard(reinterpret_cast<T*>(staging + op.staging_bytes())),
        planes(discard + op.tile_pitch) {}

  void** rows;
  std::byte* staging;
  T* discard;  // Takes the outputs that hang over the image's edge.
  T* planes;
};

// Where each position's transformed inputs lie. Its sums lie one plane lower.
template <class T>
struct Planes {
  Planes(const WinogradConv<T>& op, T* memory, Index shares)
      : data(memory), positions(op.positions()) {
    for (Index part = 0; part < shares; ++part) {
      const Range own = share(positions, shares, part);
      for (Index at = own.begin; at < own.end; ++at) offsets[at] = (at + part + 1) * op.plane_pitch;
    }
  }

  T* data;
  int positions;
  Index offsets[kMostPositions];
};

template <int Height, int Width, int Stride, class T>
void transform_tile_in(const WinogradConv<T>& op, Index tile, const Planes<T>& planes, Index slot) {
  constexpr int kRows = winograd_patch(Height, Stride), kColumns = winograd_patch(Width, Stride);
  using Vector = VectorFor<T>;
  TilePlace place = TileGrid(op.output, Height, Width).place(tile);
  place.y = op.window.y.first(place.y);
  place.x = op.window.x.first(place.x);
  const T* pixels[kRows * kColumns];
  find_pixels<kRows, kColumns>(op.input, place, op.padding, pixels);
  T* const tile_data = planes.data + slot * op.tile_pitch;
  for_vectors<kLanesOf<T>>(op.input.channels, [&](Index channel) {
    Vector half[kColumns][kRows];
    EI_UNROLL
    for (int x = 0; x < kColumns; ++x) {
      Vector column[kRows];
      EI_UNROLL
      for (int y = 0; y < kRows; ++y) column[y] = load(pixels[y * kColumns + x] + channel);
      transform_input(column, half[x]);
    }
    EI_UNROLL
    for (int y = 0; y < kRows; ++y) {
      Vector row[kColumns], result[kColumns];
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

template <int Height, int Width, int Stride, class T>
void transform_tile_out(const WinogradConv<T>& op, Index tile, const Planes<T>& planes, Index slot,
                        T* discard) {
  constexpr int kRows = winograd_patch(Height, Stride), kColumns = winograd_patch(Width, Stride);
  using Vector = VectorFor<T>;
  const TilePlace place = TileGrid(op.output, Height, Width).place(tile);
  const Epilogue& epilogue = op.epilogue;
  void* outputs[Height * Width];
  const void* residuals[Height * Width];
  const OutputRows rows{Height * Width, outputs, residuals, 0, op.output.channels};
  find_pixels<Height, Width>(op.output, place, discard, outputs);
  find_pixels<Height, Width>(epilogue.residual.as<const T>(), place, op.padding, residuals);
  const bool adds_residual = epilogue.adds_residual();
  const Clip<T> clip(epilogue);
  const auto* const biases = static_cast<const T*>(epilogue.bias);
  const T* const tile_data = planes.data + slot * op.tile_pitch;
  const Index plane_pitch = op.plane_pitch;
  for_vectors<kLanesOf<T>>(op.output.channels, [&](Index channel) {
    Vector half[kColumns][Height];
    EI_UNROLL
    for (int x = 0; x < kColumns; ++x) {
      Vector column[kRows];
      EI_UNROLL
      for (int y = 0; y < kRows; ++y) {
        column[y] = load(tile_data + (channel - plane_pitch + planes.offsets[y * kColumns + x]));
      }
      transform_output(column, half[x]);
    }
    const Vector bias = load(biases + channel);
    EI_UNROLL
    for (int y = 0; y < Height; ++y) {
      Vector row[kColumns], result[Width];
      EI_UNROLL
      for (int x = 0; x < kColumns; ++x) row[x] = half[x][y];
      transform_output(row, result);
      if (adds_residual) {
        EI_UNROLL
        for (int x = 0; x < Width; ++x)
          result[x] += load(rows.residual<T>(y * Width + x) + channel);
      }
      EI_UNROLL
      for (int x = 0; x < Width; ++x) {
        store(rows.output<T>(y * Width + x) + channel, clip(result[x] + bias));
      }
    }
  });
  if (epilogue.needs_finish()) finish<T>(epilogue, OutputRows(rows));
}

template <class T>
void multiply_positions(const WinogradConv<T>& op, const Planes<T>& planes, Index tiles,
                        Range positions, const Scratch<T>& scratch) {
  for (Index tile = 0; tile < tiles; ++tile)
    scratch.rows[tile] = planes.data + tile * op.tile_pitch;
  Epilogue scales_alone;
  scales_alone.scales = op.epilogue.scales;
  Gemm gemm;
  gemm.inputs = scratch.rows;
  gemm.depth = op.input.channels / op.groups;
  gemm.staging = scratch.staging;
  gemm.prefetch_bytes = op.prefetch_bytes;
  gemm.output = {static_cast<int>(tiles), scratch.rows, nullptr, 0, op.output.channels / op.groups};
  gemm.epilogue = &scales_alone;
  const Index padded_outputs = round_up(gemm.output.channels, op.weights.lanes());
  const Index across = winograd_patch(op.tile_width, op.window.x.stride);
  for (Index position = positions.begin; position < positions.end; ++position) {
    // Past tile + 2 along an axis, positions share the last one's weights.
    const Index matrix = min(position / across, op.tile_height + 1) * (op.tile_width + 2) +
                         min(position % across, op.tile_width + 1);
    for (Index group = 0; group < op.groups; ++group) {
      gemm.weights = op.weights.after((matrix * op.groups + group) * padded_outputs, gemm.depth);
      gemm.first_channel = group * padded_outputs;
      gemm.input_offset = planes.offsets[position] + group * gemm.depth;
      gemm.output.offset = planes.offsets[position] - op.plane_pitch + group * gemm.output.channels;
      multiply(gemm);
    }
  }
}

// One block of tiles, with each of its three phases shared among `workers`.
template <int Height, int Width, int Stride, class T>
void compute_block(const Workers& workers, const WinogradConv<T>& op, Range tiles, T* memory) {
  const Index threads = workers.threads;
  const Index shares = threads == 1 ? 1 : min(2 * threads, kWinogradSpares);
  const Planes<T> planes(op, memory, shares);
  const Index parts = min(shares, tiles.size());
  workers.for_each(parts, [&](Index part, std::byte*) {
    const Range own = share(tiles.size(), parts, part);
    for (Index slot = own.begin; slot < own.end; ++slot) {
      transform_tile_in<Height, Width, Stride>(op, tiles.begin + slot, planes, slot);
    }
  });
  workers.for_each(shares, [&](Index part, std::byte* scratch) {
    multiply_positions(op, planes, tiles.size(), share(planes.positions, shares, part),
                       Scratch(op, scratch));
  });
  workers.for_each(parts, [&](Index part, std::byte* scratch) {
    const Range own = share(tiles.size(), parts, part);
    for (Index slot = own.begin; slot < own.end; ++slot) {
      transform_tile_out<Height, Width, Stride>(op, tiles.begin + slot, planes, slot,
                                                Scratch(op, scratch).discard);
    }
  });
}

template <class T>
auto block_kernel(const WinogradConv<T>& op) {
  if (op.window.y.stride == 2)
    return op.tile_height == 4 ? compute_block<4, 4, 2, T> : compute_block<2, 2, 2, T>;
  if (op.tile_height == 4) return compute_block<4, 4, 1, T>;
  return op.tile_width == 4 ? compute_block<2, 4, 1, T> : compute_block<2, 2, 1, T>;
}

}  // namespace

template <class T>
void run(const Workers& workers, const WinogradConv<T>& op) {
  const auto compute = block_kernel(op);
  const Index tiles = TileGrid(op.output, op.tile_height, op.tile_width).count;
  Index blocks = divide_up(tiles, op.block_tiles);
  if (op.shares_planes) {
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

template void run(const Workers&, const WinogradConv<float>&);
#if defined(EI_HAS_HALF_ARITHMETIC)
template void run(const Workers&, const WinogradConv<Half>&);
#endif

}  // namespace EI_NAMESPACE
