#include "ei/ops/matmul.h"

#include "ei/gemm/fp32.h"
#include "ei/ops/fold.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kPanelChannels = kFloatTile.vectors * kLanes;
// A long sum is a sum of parts this long: small terms are lost less against a small total.
constexpr Index kPartDepth = 128;

EI_INLINE void transpose_square(const float* from, Index from_step, float* to, Index to_step) {
  Quad a, b, c, d;
  std::memcpy(&a, from, sizeof a);
  std::memcpy(&b, from + from_step, sizeof b);
  std::memcpy(&c, from + 2 * from_step, sizeof c);
  std::memcpy(&d, from + 3 * from_step, sizeof d);
  const Quad ab_low = {a[0], b[0], a[1], b[1]}, ab_high = {a[2], b[2], a[3], b[3]};
  const Quad cd_low = {c[0], d[0], c[1], d[1]}, cd_high = {c[2], d[2], c[3], d[3]};
  a = Quad{ab_low[0], ab_low[1], cd_low[0], cd_low[1]};
  b = Quad{ab_low[2], ab_low[3], cd_low[2], cd_low[3]};
  c = Quad{ab_high[0], ab_high[1], cd_high[0], cd_high[1]};
  d = Quad{ab_high[2], ab_high[3], cd_high[2], cd_high[3]};
  std::memcpy(to, &a, sizeof a);
  std::memcpy(to + to_step, &b, sizeof b);
  std::memcpy(to + 2 * to_step, &c, sizeof c);
  std::memcpy(to + 3 * to_step, &d, sizeof d);
}

void pack_panel(const RightMatrix matrix, const float* from, Index columns, float* to) {
  const Index pitch = round_up(columns, kLanes);
  if (matrix.column_step == 1) {
    for (Index k = 0; k < matrix.depth; ++k) {
      for_each_vector(columns, [&](Index at, int count) {
        store(to + k * pitch + at, load_first(from + k * matrix.depth_step + at, count));
      });
    }
    return;
  }
  const Index square_depth = matrix.depth_step == 1 ? matrix.depth / 4 * 4 : 0;
  const Index square_columns = columns / 4 * 4;
  for (Index column = 0; column < square_columns; column += 4) {
    for (Index k = 0; k < square_depth; k += 4) {
      transpose_square(from + column * matrix.column_step + k, matrix.column_step,
                       to + k * pitch + column, pitch);
    }
  }
  for (Index k = 0; k < matrix.depth; ++k) {
    for (Index column = k < square_depth ? square_columns : 0; column < pitch; ++column) {
      const Index at = k * matrix.depth_step + column * matrix.column_step;
      to[k * pitch + column] = column < columns ? from[at] : 0;
    }
  }
}

void multiply_in_blocks(const MatMul& op, const float* left, Index rows, const float* panels,
                        Index columns, float* output) {
  constexpr Index kMostRows = 12 * kFloatTile.rows;
  const void* inputs[kMostRows];
  void* outputs[kMostRows];
  for (Index block = 0, blocks = divide_up(rows, kMostRows); block < blocks; ++block) {
    const Range some = share(rows, blocks, block);
    for (Index row = some.begin; row < some.end; ++row) {
      inputs[row - some.begin] = left + row * op.left_step;
      outputs[row - some.begin] = output + row * op.output_step;
    }
    multiply_rows(inputs, some.size(), op.right.depth, panels, columns, outputs);
  }
}

}  // namespace

void pack_columns(const RightMatrix& matrix, Index offset, Range columns, float* panels) {
  RightMatrix part = matrix;
  for (Index first = 0; first < matrix.depth; first += kPartDepth) {
    part.depth = min(kPartDepth, matrix.depth - first);
    const float* from = matrix.data + offset + first * matrix.depth_step;
    float* to = panels + first * round_up(columns.size(), kLanes);
    for (Index column = columns.begin; column < columns.end; column += kPanelChannels) {
      pack_panel(part, from + column * matrix.column_step,
                 min(kPanelChannels, columns.end - column),
                 to + (column - columns.begin) * part.depth);
    }
  }
}

void multiply_rows(const void* const* left, Index rows, Index depth, const float* panels,
                   Index columns, void* const* output, bool adds) {
  Epilogue accumulate;
  accumulate.residual.data = static_cast<const std::byte*>(output[0]);
  Gemm gemm;
  gemm.inputs = left;
  gemm.weights = {&kFp32, kFloatTile.vectors, panels};
  gemm.output = {static_cast<int>(rows), output, output, 0, static_cast<int>(columns)};
  Index first = 0;
  do {
    gemm.input_offset = first;
    gemm.depth = static_cast<int>(min(kPartDepth, depth - first));
    gemm.weights.values = panels + first * round_up(columns, kLanes);
    gemm.epilogue = first > 0 || adds ? &accumulate : &kNoEpilogue;
    multiply(gemm);
  } while ((first += kPartDepth) < depth);
}

void run(const Workers& workers, const MatMul& op) {
  const Index blocks = divide_up(op.right.columns, op.block_columns);
  const Index row_cost = op.right.depth * min(op.block_columns, op.right.columns) / kLanes + 1;
  // Threads share the rows of all blocks, so a block is packed twice only where two shares meet.
  const auto multiply_share = [&](Range range, std::byte* scratch) {
    float* panels = reinterpret_cast<float*>(scratch);
    for (Index item = range.begin; item < range.end;) {
      const Index block = item / op.rows, row = item % op.rows;
      const Index rows = min(op.rows - row, range.end - item);
      const Offsets<3> at = op.batch.at(block / blocks);
      const Index first = block % blocks * op.block_columns;
      const Range columns = {first, min(first + op.block_columns, op.right.columns)};
      pack_columns(op.right, at[1], columns, panels);
      multiply_in_blocks(op, op.left + at[0] + row * op.left_step, rows, panels, columns.size(),
                         op.output + at[2] + row * op.output_step + first);
      item += rows;
    }
  };
  workers.for_ranges(op.batch.count() * blocks * op.rows, row_cost, multiply_share);
}

}  // namespace EI_NAMESPACE
