#include "ei/ops/attention.h"

#include "ei/ops/fold.h"
#include "ei/ops/softmax.h"

namespace EI_NAMESPACE {
namespace {

void scale_and_mask(float* scores, Index length, float scale, const float* mask) {
  for_each_vector(length, [&](Index at, int count) {
    const Vec scaled = load_first(scores + at, count) * scale;
    store_first(scores + at, mask ? scaled + load_first(mask + at, count) : scaled, count);
  });
}

void zero_nans(float* weights, Index length) {
  for_each_vector(length, [&](Index at, int count) {
    const Vec weight = load_first(weights + at, count);
    store_first(weights + at, weight == weight ? weight : Vec{}, count);
  });
}

void attend(const Attention& op, Index head, Range rows, float* scratch) {
  const Index length = op.keys.columns;
  float* keys = scratch;
  float* values = keys + op.keys.depth * round_up(length, kLanes);
  float* scores = values + length * round_up(op.values.columns, kLanes);
  const Offsets<5> at = op.heads.at(head);
  pack_columns(op.keys, at[1], {0, length}, keys);
  pack_columns(op.values, at[2], {0, op.values.columns}, values);
  for (Index first = rows.begin; first < rows.end; first += op.block_rows) {
    const Index count = min(op.block_rows, rows.end - first);
    multiply_rows(op.queries + at[0] + first * op.query_step, op.query_step, count, op.keys.depth,
                  keys, length, scores, length);
    for (Index row = 0; row < count && (op.mask || op.scale != 1); ++row) {
      const float* mask = op.mask ? op.mask + at[4] + (first + row) * op.mask_step : nullptr;
      scale_and_mask(scores + row * length, length, op.scale, mask);
    }
    softmax_lines(scores, scores, count, length);
    if (op.nan_is_zero) zero_nans(scores, count * length);
    multiply_rows(scores, length, count, length, values, op.values.columns,
                  op.output + at[3] + first * op.output_step, op.output_step);
  }
}

}  // namespace

void run(const Workers& workers, const Attention& op) {
  const Index row_cost = op.keys.columns * (op.keys.depth + op.values.columns) / kLanes + 1;
  workers.for_ranges(op.heads.count() * op.rows, row_cost, [&](Range range, std::byte* scratch) {
    for (Index item = range.begin; item < range.end;) {
      const Index row = item % op.rows, count = min(op.rows - row, range.end - item);
      attend(op, item / op.rows, {row, row + count}, reinterpret_cast<float*>(scratch));
      item += count;
    }
  });
}

}  // namespace EI_NAMESPACE
