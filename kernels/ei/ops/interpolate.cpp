#include "ei/ops/interpolate.h"

#include "ei/ops/fold.h"
#include "ei/simd/storage.h"

namespace EI_NAMESPACE {
namespace {

// to[0 .. length) = the weighted sum of the runs that start at from + position * step.
template <class From, class To>
EI_INLINE void blend(const From* from, Index step, const std::int32_t* positions,
                     const float* weights, int taps, To* to, Index length) {
  if (length == 1) {
    float sum = 0;
    for (int tap = 0; tap < taps; ++tap)
      sum += load_floats(from + positions[tap] * step, 1)[0] * weights[tap];
    store_floats(to, splat(sum), 1);
  } else if (taps == 2) {
    const From *first = from + positions[0] * step, *second = from + positions[1] * step;
    const Vec first_weight = splat(weights[0]), second_weight = splat(weights[1]);
    for_each_vector(length, [&](Index at, int count) {
      const Vec part = load_floats(first + at, count) * first_weight;
      store_floats(to + at, fma(load_floats(second + at, count), second_weight, part), count);
    });
  } else {
    for_each_vector(length, [&](Index at, int count) {
      Vec sum{};
      for (int tap = 0; tap < taps; ++tap) {
        sum = fma(load_floats(from + positions[tap] * step + at, count), splat(weights[tap]), sum);
      }
      store_floats(to + at, sum, count);
    });
  }
}

template <class T>
void blend_rows(const Interpolate<T>& op, const T* from, Index row, float* line) {
  const SampledAxis& rows = op.rows;
  const bool is_one_run = op.columns.input_step == op.width;
  const Index runs = is_one_run ? 1 : op.columns.input_length;
  const Index length = is_one_run ? op.columns.input_length * op.width : op.width;
  for (Index run = 0; run < runs; ++run) {
    blend(from + run * op.columns.input_step, rows.input_step, rows.positions + row * rows.taps,
          rows.weights + row * rows.taps, rows.taps, line + run * length, length);
  }
}

template <class T>
void interpolate_row(const Interpolate<T>& op, const T* from, T* to, Index row, float* line) {
  const bool row_is_inside = op.rows.positions[row * op.rows.taps] >= 0;
  if (row_is_inside) blend_rows(op, from, row, line);
  const SampledAxis columns = op.columns;
  const Index width = op.width;
  for (Index column = 0; column < columns.output_length; ++column, to += columns.output_step) {
    const Index first = column * columns.taps;
    if (row_is_inside && columns.positions[first] >= 0) {
      blend(line, width, columns.positions + first, columns.weights + first, columns.taps, to,
            width);
    } else {
      for (Index i = 0; i < width; ++i) store_floats(to + i, splat(op.fill), 1);
    }
  }
}

}  // namespace

template <class T>
void run(const Workers& workers, const Interpolate<T>& op) {
  const Index rows = op.rows.output_length;
  const Index cost = (op.columns.input_length + op.columns.output_length) * op.width;
  workers.for_ranges(op.outer.count() * rows, cost, [&](Range range, std::byte* scratch) {
    for (Index item = range.begin; item < range.end; ++item) {
      const Offsets<2> at = op.outer.at(item / rows);
      const Index row = item % rows;
      interpolate_row(op, op.input + at[0], op.output + at[1] + row * op.rows.output_step, row,
                      reinterpret_cast<float*>(scratch));
    }
  });
}

template void run(const Workers&, const Interpolate<float>&);
#if defined(EI_HAS_HALF_ARITHMETIC)
template void run(const Workers&, const Interpolate<Half>&);
#endif

}  // namespace EI_NAMESPACE
