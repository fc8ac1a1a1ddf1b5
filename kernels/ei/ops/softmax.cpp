#include "ei/ops/softmax.h"

#include "ei/ops/fold.h"
#include "ei/ops/math.h"

namespace EI_NAMESPACE {
namespace {

// An exponential costs about as much as touching this many elements.
constexpr Index kCost = 4;
// Lines go through each step in groups, so that one line's horizontal folds overlap the next's.
constexpr Index kGroup = 8;

// A peak's exponential is 1, and would round away the small terms that a logarithm near 0 needs.
struct BelowPeakFold : SumFold {
  Vec map(Vec value, int) const { return value == splat(1) ? Vec{} : value; }
};

struct PeakCountFold : SumFold {
  Vec map(Vec value, int) const { return value == splat(1) ? value : Vec{}; }
};

Vec log_of_sum(Vec below_peak, Vec peaks) { return log1p(below_peak + (peaks - 1.0f)); }

void along(const float* const* from, float* const* to, Index lines, Index length, bool take_log) {
  float peak[kGroup], sum[kGroup];
  for (Index i = 0; i < lines; ++i) peak[i] = fold_line(PeakFold{}, from[i], length);
  for (Index i = 0; i < lines; ++i) {
    const float* input = from[i];
    float* output = to[i];
    const Vec largest = splat(peak[i]);
    for_each_vector(length, [&](Index at, int count) {
      store_first(output + at, exp_of_normal(load_first(input + at, count) - largest), count);
    });
  }
  for (Index i = 0; i < lines; ++i) {
    sum[i] =
        take_log ? fold_line(BelowPeakFold{}, to[i], length) : fold_line(SumFold{}, to[i], length);
  }
  for (Index i = 0; i < lines; ++i) {
    const float* input = from[i];
    float* output = to[i];
    if (take_log) {
      const Vec peaks = splat(fold_line(PeakCountFold{}, output, length));
      const Vec largest = splat(peak[i]), log_sum = log_of_sum(splat(sum[i]), peaks);
      for_each_vector(length, [&](Index at, int count) {
        store_first(output + at, load_first(input + at, count) - largest - log_sum, count);
      });
    } else {
      const Vec inverse = splat(1 / sum[i]);
      for_each_vector(length, [&](Index at, int count) {
        store_first(output + at, load_first(output + at, count) * inverse, count);
      });
    }
  }
}

void across(const Softmax& op, const float* from, float* to, int count) {
  ColumnBlock peak = splat_block(PeakFold::identity), sum = splat_block(0);
  const auto write = [&](const auto& value) {
    for (Index row = 0; row < op.length; ++row) {
      const float* input = from + row * op.input_step;
      float* output = to + row * op.output_step;
      for_each_vector(count, [&](Index at, int lanes) {
        const Vec shifted = load_first(input + at, lanes) - peak.part[at / kLanes];
        store_first(output + at, value(shifted, output + at, at / kLanes, lanes), lanes);
      });
    }
  };
  fold_columns(PeakFold{}, from, op.length, op.input_step, count, peak);
  write([](Vec shifted, float*, Index, int) { return exp_of_normal(shifted); });
  if (op.log) {
    ColumnBlock peaks = splat_block(0);
    fold_columns(BelowPeakFold{}, to, op.length, op.output_step, count, sum);
    fold_columns(PeakCountFold{}, to, op.length, op.output_step, count, peaks);
    for (int i = 0; i < kBlockParts; ++i) sum.part[i] = log_of_sum(sum.part[i], peaks.part[i]);
  } else {
    fold_columns(SumFold{}, to, op.length, op.output_step, count, sum);
    for (Vec& part : sum.part) part = 1.0f / part;
  }
  write([&](Vec shifted, float* output, Index part, int lanes) {
    return op.log ? shifted - sum.part[part] : load_first(output, lanes) * sum.part[part];
  });
}

template <class Place>
void along_in_groups(const float* input, float* output, Range lines, Index length, bool take_log,
                     const Place& place) {
  for (Index first = lines.begin; first < lines.end; first += kGroup) {
    const float* from[kGroup] = {};
    float* to[kGroup] = {};
    const Index count = min(kGroup, lines.end - first);
    for (Index i = 0; i < count; ++i) {
      const Offsets<2> at = place(first + i);
      from[i] = input + at[0];
      to[i] = output + at[1];
    }
    along(from, to, count, length, take_log);
  }
}

}  // namespace

void softmax_lines(const float* from, float* to, Index lines, Index length) {
  along_in_groups(from, to, {0, lines}, length, false,
                  [&](Index line) { return Offsets<2>{line * length, line * length}; });
}

void run(const Workers& workers, const Softmax& op) {
  if (op.width == 1 && op.input_step == 1 && op.output_step == 1) {
    workers.for_ranges(op.outer.count(), op.length * kCost, [&](Range lines, std::byte*) {
      along_in_groups(op.input, op.output, lines, op.length, op.log,
                      [&](Index line) { return op.outer.at(line); });
    });
    return;
  }
  const auto block = [&](Offsets<2> at, int count, std::byte*) {
    across(op, op.input + at[0], op.output + at[1], count);
  };
  for_each_piece(workers, op.outer, op.width, kBlockWidth, op.length * kCost, block);
}

}  // namespace EI_NAMESPACE
