#include "ei/ops/attention.h"

#include "ei/ops/fold.h"
#include "ei/ops/math.h"

namespace EI_NAMESPACE {
namespace {

// So few rows, as a decoding step has, do not repay packing the keys and values.
constexpr Index kMostRowsUnpacked = 8;
// This many rows go through all the keys together.
constexpr Index kMostRunningRows = 512;

// Of the scores that a row has seen so far. The sum is of exp(score - peak).
struct Running {
  float peak, sum;
};

struct RowBlock {
  Index count;
  const void* queries[kMostBlockRows];
  void* scores[kMostBlockRows];
  void* outputs[kMostBlockRows];
  const float* masks[kMostBlockRows];
  float* weights[kMostBlockRows];

  float* scores_of(Index row) const { return static_cast<float*>(scores[row]); }
  float* output_of(Index row) const { return static_cast<float*>(outputs[row]); }
};

void multiply_line(float* line, Index length, float factor) {
  for_each_vector(length, [&](Index at, int count) {
    store_first(line + at, load_first(line + at, count) * factor, count);
  });
}

void clear_line(float* line, Index length) {
  for_each_vector(length, [&](Index at, int count) { store_first(line + at, Vec{}, count); });
}

void scale_and_mask(float* scores, Index length, float scale, const float* mask) {
  for_each_vector(length, [&](Index at, int count) {
    const Vec scaled = load_first(scores + at, count) * scale;
    store_first(scores + at, mask ? scaled + load_first(mask + at, count) : scaled, count);
  });
}

// Each key is contiguous, and is read from memory once for all the rows.
void score_unpacked(const RowBlock& block, const float* keys, Index step, Index length,
                    Index depth) {
  for (Index first = 0; first < length; first += kBlockParts) {
    const float* key[kBlockParts];
    for (int i = 0; i < kBlockParts; ++i) key[i] = keys + min(first + i, length - 1) * step;
    for (Index row = 0; row < block.count; ++row) {
      const auto* query = static_cast<const float*>(block.queries[row]);
      ColumnBlock sums = splat_block(0);
      for_each_vector(depth, [&](Index at, int count) EI_INLINE_LAMBDA {
        const Vec part = load_first(query + at, count);
        EI_UNROLL
        for (int i = 0; i < kBlockParts; ++i) {
          sums.part[i] = fma(part, load_first(key[i] + at, count), sums.part[i]);
        }
      });
      // A row of scores has room up to a whole vector.
      EI_UNROLL
      for (int i = 0; i < kBlockParts; ++i) {
        block.scores_of(row)[first + i] = fold_lanes<SumFold>(sums.part[i]);
      }
    }
  }
}

EI_INLINE void add_weighted(float* output, const float* weights, const float* values, Index step,
                            Index length, int columns) {
  ColumnBlock sums = splat_block(0);
  for (Index key = 0; key < length; ++key) {
    const Vec weight = splat(weights[key]);
    for_each_part(columns, [&](int part, int at, int count) EI_INLINE_LAMBDA {
      sums.part[part] = fma(weight, load_first(values + key * step + at, count), sums.part[part]);
    });
  }
  for_each_part(columns, [&](int part, int at, int count) EI_INLINE_LAMBDA {
    store_first(output + at, load_first(output + at, count) + sums.part[part], count);
  });
}

void mix_unpacked(const RowBlock& block, const float* values, Index step, Index length,
                  Index columns) {
  // These stay in the first-level cache for all the rows and columns.
  constexpr Index kKeys = 16;
  for (Index first = 0; first < length; first += kKeys) {
    const Index keys = min(kKeys, length - first);
    for (Index row = 0; row < block.count; ++row) {
      float* output = block.output_of(row);
      const float *weights = block.scores_of(row) + first, *from = values + first * step;
      Index at = 0;
      for (; at + kBlockWidth <= columns; at += kBlockWidth) {
        add_weighted(output + at, weights, from + at, step, keys, kBlockWidth);
      }
      if (at < columns) {
        add_weighted(output + at, weights, from + at, step, keys, static_cast<int>(columns - at));
      }
    }
  }
}

// Turns scores into exponentials, and brings the outputs so far to the same peak.
void weigh(const Attention& op, const RowBlock& block, Range keys, Running* running) {
  const Index length = keys.size();
  float peaks[kMostBlockRows];
  for (Index row = 0; row < block.count; ++row) {
    float* scores = block.scores_of(row);
    if (op.mask || op.scale != 1) {
      scale_and_mask(scores, length, op.scale, op.mask ? block.masks[row] + keys.begin : nullptr);
    }
    peaks[row] = fold_line(PeakFold{}, scores, length);
    if (op.weights) std::memcpy(block.weights[row] + keys.begin, scores, length * sizeof(float));
  }
  for (Index row = 0; row < block.count; ++row) {
    Running& so_far = running[row];
    if (peaks[row] > so_far.peak) {
      if (keys.begin > 0) {
        const float shrink = exp_of_normal(splat(so_far.peak - peaks[row]))[0];
        so_far.sum *= shrink;
        multiply_line(block.output_of(row), op.values.columns, shrink);
      }
      so_far.peak = peaks[row];
    }
    // While all are masked, their weights are 0 and not NaN: a later block may have a score.
    const Vec peak = splat(so_far.peak == -kInfinity ? 0 : so_far.peak);
    float* scores = block.scores_of(row);
    Vec sum{};
    for_each_vector(length, [&](Index at, int count) EI_INLINE_LAMBDA {
      const Vec weights = exp_of_normal(load(scores + at) - peak);
      store(scores + at, weights);
      sum += first_lanes(weights, count, 0);
    });
    so_far.sum += fold_lanes<SumFold>(sum);
  }
}

void finish_row(const Attention& op, float* output, float* weights, Running all) {
  if (op.nan_is_zero && !(all.sum > 0)) {
    clear_line(output, op.values.columns);
    if (weights) clear_line(weights, op.keys.columns);
    return;
  }
  const float inverse = 1 / all.sum;
  multiply_line(output, op.values.columns, inverse);
  // They have held the scores so far.
  for_each_vector(weights ? op.keys.columns : 0, [&](Index at, int count) {
    const Vec weight = exp_of_normal(load_first(weights + at, count) - all.peak);
    store_first(weights + at, weight * inverse, count);
  });
}

void attend(const Attention& op, const Offsets<6>& head, Range rows, float* scratch) {
  const Index length = op.keys.columns, depth = op.keys.depth, columns = op.values.columns;
  const bool packs =
      op.rows.count() > kMostRowsUnpacked || op.keys.depth_step != 1 || op.values.column_step != 1;
  // Blocks of one length, so that the last is no stub.
  const Index pitch = round_up(divide_up(length, divide_up(length, kMostBlockKeys)), kLanes);
  float* const packed_keys = scratch;
  float* const packed_values = packed_keys + depth * pitch;
  float* const scores = packed_values + pitch * round_up(columns, kLanes);
  Running running[kMostRunningRows];
  for (Index row = 0; row < rows.size(); ++row) running[row] = {-kInfinity, 0};

  RowBlock block;
  for (Index start = 0; start < length; start += pitch) {
    const Range keys = {start, min(start + pitch, length)};
    RightMatrix values = op.values;
    values.data += head[2] + start * values.depth_step;
    values.depth = keys.size();
    if (packs) {
      pack_columns(op.keys, head[1], keys, packed_keys);
      pack_columns(values, 0, {0, columns}, packed_values);
    }
    for (Index first = rows.begin; first < rows.end; first += op.block_rows) {
      block.count = min(op.block_rows, rows.end - first);
      for (Index row = 0; row < block.count; ++row) {
        const Offsets<4> at = op.rows.at(first + row);
        block.queries[row] = op.queries + head[0] + at[0];
        block.scores[row] = scores + row * pitch;
        block.outputs[row] = op.output + head[3] + at[1];
        block.masks[row] = op.mask ? op.mask + head[4] + at[2] : nullptr;
        block.weights[row] = op.weights ? op.weights + head[5] + at[3] : nullptr;
        if (!packs && start == 0) clear_line(block.output_of(row), columns);
      }
      Running* const so_far = running + (first - rows.begin);
      if (packs) {
        multiply_rows(block.queries, block.count, depth, packed_keys, keys.size(), block.scores);
        weigh(op, block, keys, so_far);
        multiply_rows(block.scores, block.count, keys.size(), packed_values, columns, block.outputs,
                      start > 0);
      } else {
        const Index step = op.keys.column_step;
        score_unpacked(block, op.keys.data + head[1] + start * step, step, keys.size(), depth);
        weigh(op, block, keys, so_far);
        mix_unpacked(block, values.data, values.depth_step, keys.size(), columns);
      }
      for (Index row = 0; keys.end == length && row < block.count; ++row) {
        finish_row(op, block.output_of(row), block.weights[row], so_far[row]);
      }
    }
  }
}

}  // namespace

void run(const Workers& workers, const Attention& op) {
  const Index rows = op.rows.count();
  const Index row_cost = op.keys.columns * (op.keys.depth + op.values.columns) / kLanes + 1;
  workers.for_ranges(op.heads.count() * rows, row_cost, [&](Range range, std::byte* scratch) {
    for (Index item = range.begin; item < range.end;) {
      const Offsets<6> head = op.heads.at(item / rows);
      const Index row = item % rows, left = min(rows - row, range.end - item);
      if (op.keys.columns == 0) {
        clear_line(op.output + head[3] + op.rows.at(row)[1], op.values.columns);
        ++item;
        continue;
      }
      const Index count = divide_up(left, divide_up(left, kMostRunningRows));
      attend(op, head, {row, row + count}, reinterpret_cast<float*>(scratch));
      item += count;
    }
  });
}

}  // namespace EI_NAMESPACE
