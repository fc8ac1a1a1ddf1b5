#include "ei/ops/sum_pool.h"

#include "ei/ops/fold.h"
#include "ei/simd/storage.h"

namespace EI_NAMESPACE {
namespace {

template <class T>
float divisor(const SumPool<T>& op, const Position& at) {
  Index count = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const Index low = op.count_pads ? -op.window.axes[axis].pad : 0;
    const Index high = op.window.input_size[axis] + (op.count_pads ? op.pad_after[axis] : 0);
    count *= op.window.taps_within(axis, at[axis], low, high).size();
  }
  return static_cast<float>(count);
}

Vec raised(Vec value, float power) {
  if (power == 1) return value < Vec{} ? -value : value;
  if (power == 2) return value * value;
  if (power == 0.5f) return sqrt(value);
  for (int lane = 0; lane < kLanes; ++lane) {
    value[lane] = __builtin_powf(__builtin_fabsf(value[lane]), power);
  }
  return value;
}

template <class T, class Term, class Finish>
void pool(const Workers& workers, const SumPool<T>& op, const Term& term, const Finish& finish) {
  const auto pixel = [&](Index image, const Position& at, Index offset) {
    const float terms = divisor(op, at);
    for (Index channel = 0; channel < op.channels; channel += kBlockWidth) {
      const int count = static_cast<int>(min(kBlockWidth, op.channels - channel));
      ColumnBlock sum = splat_block(0);
      for_each_tap(op.window, at, [&](const Position& tap) {
        const T* from = op.input + op.window.input_offset(image, tap) + channel;
        for_each_part(count, [&](int part, int first, int lanes) {
          sum.part[part] += term(load_floats(from + first, lanes));
        });
      });
      for_each_part(count, [&](int part, int first, int lanes) {
        store_floats(op.output + offset + channel + first, finish(sum.part[part], terms), lanes);
      });
    }
  };
  for_each_pixel(workers, op.window, op.channels * op.window.taps(), pixel);
}

template <class T>
void average(const Workers& workers, const SumPool<T>& op) {
  pool(
      workers, op, [](Vec value) { return value; },
      [](Vec sum, float terms) { return sum / terms; });
}

}  // namespace

template <class T>
void run(const Workers& workers, const SumPool<T>& op) {
  if (op.power == 0) return average(workers, op);
  const float power = static_cast<float>(op.power);
  pool(
      workers, op, [&](Vec value) { return raised(value, power); },
      [&](Vec sum, float) { return raised(sum, 1 / power); });
}

template void run(const Workers&, const SumPool<float>&);
#if defined(EI_HAS_HALF_ARITHMETIC)
template void run(const Workers&, const SumPool<Half>&);
#endif

}  // namespace EI_NAMESPACE
