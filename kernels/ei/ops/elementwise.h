// One pass of a formula over broadcast operands. The formula is a lambda, so that a whole chain of
// operators stays in registers.
#pragma once

#include <type_traits>

#include "ei/ops/blocks.h"
#include "ei/ops/elementwise_functions.h"
#include "ei/simd/bytes.h"
#include "ei/simd/storage.h"

namespace EI_NAMESPACE {

constexpr int kMaxElementwiseInputs = kMaxOperands - 1;

struct ElementwiseOperands {
  std::array<const void*, kMaxElementwiseInputs> inputs = {};
  void* output = nullptr;
  int input_count = 0;
  Axes<kMaxOperands> axes;         // The output, then each input.
  const float* learned = nullptr;  // Parameters of the formula's activations.
};

// The formula takes Lanes: floats, halves and quantised bytes are Vec, and truth values IntVec
// masks.
struct Elementwise : ElementwiseOperands {};

// The formula takes an Element, of any type.
struct ScalarElementwise : ElementwiseOperands {};

// The place that a formula is asked to compute.
struct Element {
  const void* inputs[kMaxElementwiseInputs];
  void* output;
  const float* learned;
  // The output's, then each input's: where the row starts, and the stride along it.
  Index starts[kMaxOperands];
  Index strides[kMaxOperands];
  Index column;

  template <class T>
  EI_INLINE const T* row(int input) const {
    return static_cast<const T*>(inputs[input]) + starts[input + 1];
  }

  template <class T>
  EI_INLINE T read(int input) const {
    return row<T>(input)[column * strides[input + 1]];
  }

  template <class T>
  EI_INLINE void write(T value) const {
    static_cast<T*>(output)[starts[0] + column * strides[0]] = value;
  }
};

// `count` neighbours in a row. The formula knows each operand's stride, and picks the access.
struct Lanes : Element {
  static constexpr int kWidth = kLanes;
  int count;

  EI_INLINE Vec contiguous(int input) const {
    const float* from = row<float>(input) + column;
    return count == kLanes ? load(from) : load_first(from, count);
  }

  EI_INLINE Vec repeated(int input) const { return splat(*row<float>(input)); }

  // Any type and stride, converted to float.
  template <class T>
  EI_INLINE Vec gathered(int input) const {
    const Index stride = strides[input + 1];
    const T* from = row<T>(input) + column * stride;
    if (stride == 0) return splat(static_cast<float>(*from));
    Vec value{};
    if (count == kLanes) {
      EI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane)
        value[lane] = static_cast<float>(from[lane * stride]);
    } else {
      for (int lane = 0; lane < count; ++lane)
        value[lane] = static_cast<float>(from[lane * stride]);
    }
    return value;
  }

  template <class T>
  EI_INLINE Vec contiguous_bytes(int input) const {
    if (count != kLanes) return gathered<T>(input);
    return __builtin_convertvector(load_widened(row<T>(input) + column), Vec);
  }

  EI_INLINE Vec contiguous_halves(int input) const {
    return load_floats(row<Half>(input) + column, count);
  }

  EI_INLINE Vec gathered_halves(int input) const {
    const Index stride = strides[input + 1];
    Half halves[kLanes] = {};
    for (int lane = 0; lane < count; ++lane)
      halves[lane] = row<Half>(input)[(column + lane) * stride];
    return load_widened(halves);
  }

  EI_INLINE IntVec mask(int input) const { return gathered<std::uint8_t>(input) != Vec{}; }

  EI_INLINE void put(Vec value) const {
    float* to = static_cast<float*>(output) + starts[0] + column;
    count == kLanes ? store(to, value) : store_first(to, value, count);
  }

  EI_INLINE void scatter(Vec value) const {
    float* to = static_cast<float*>(output) + starts[0] + column * strides[0];
    for (int lane = 0; lane < count; ++lane) to[lane * strides[0]] = value[lane];
  }

  EI_INLINE void put_halves(Vec value) const {
    store_floats(static_cast<Half*>(output) + starts[0] + column, value, count);
  }

  EI_INLINE void scatter_halves(Vec value) const {
    Half* to = static_cast<Half*>(output) + starts[0] + column * strides[0];
    Half halves[kLanes];
    store_narrowed(halves, value);
    for (int lane = 0; lane < count; ++lane) to[lane * strides[0]] = halves[lane];
  }

  // These two take whole numbers that the output's type holds.
  EI_INLINE void put_bytes(Vec value) const {
    if (count != kLanes) return scatter_bytes(value);
    auto* to = static_cast<std::uint8_t*>(output) + starts[0] + column;
    store_low_bytes(to, __builtin_convertvector(value, IntVec));
  }

  EI_INLINE void scatter_bytes(Vec value) const {
    auto* to = static_cast<std::uint8_t*>(output) + starts[0] + column * strides[0];
    const IntVec whole = __builtin_convertvector(value, IntVec);
    for (int lane = 0; lane < count; ++lane)
      to[lane * strides[0]] = static_cast<std::uint8_t>(whole[lane]);
  }

  EI_INLINE void scatter(IntVec mask) const {
    auto* to = static_cast<std::uint8_t*>(output) + starts[0] + column * strides[0];
    for (int lane = 0; lane < count; ++lane) to[lane * strides[0]] = mask[lane] != 0;
  }
};

namespace elementwise_detail {

template <class Formula>
struct Job {
  const ElementwiseOperands& op;
  const Formula& formula;
};

// Everything is copied to locals: a store through the output could otherwise change any of it.
template <class Place, class Formula>
__attribute__((flatten)) void run_block(const void* closure, const Block& block) {
  const auto& job = *static_cast<const Job<Formula>*>(closure);
  const ElementwiseOperands& op = job.op;
  const Formula formula = job.formula;
  const Index rows = block.rows, columns = block.columns;
  Place at;
  Index row_strides[kMaxOperands];
  at.output = op.output;
  at.learned = op.learned;
  EI_UNROLL
  for (int i = 0; i < kMaxOperands; ++i) {
    if (i > 0) at.inputs[i - 1] = op.inputs[i - 1];
    at.starts[i] = i <= op.input_count ? block.offsets[i] : 0;
    row_strides[i] = op.axes.strides[i][op.axes.rank - 2];
    at.strides[i] = op.axes.strides[i][op.axes.rank - 1];
  }
  for (Index row = 0; row < rows; ++row) {
    if constexpr (std::is_same_v<Place, Element>) {
      for (at.column = 0; at.column < columns; ++at.column) formula(at);
    } else {
      constexpr int kWidth = Place::kWidth;
      at.count = kWidth;
      for (at.column = 0; at.column + kWidth <= columns; at.column += kWidth) formula(at);
      at.count = static_cast<int>(columns & (kWidth - 1));
      if (at.count) formula(at);
    }
    EI_UNROLL
    for (int i = 0; i < kMaxOperands; ++i) at.starts[i] += row_strides[i];
  }
}

template <class Place, class Formula>
void run_blocks(const Workers& workers, const ElementwiseOperands& op, const Formula& formula) {
  const Job<Formula> job{op, formula};
  const BlockShape shape = block_of_rows(op.axes.length[op.axes.rank - 1]);
  for_each_block(workers, op.axes, op.input_count + 1, shape, run_block<Place, Formula>, &job);
}

}  // namespace elementwise_detail

template <class Formula>
void run(const Workers& workers, const Elementwise& op, const Formula& formula) {
  elementwise_detail::run_blocks<Lanes>(workers, op, formula);
}

template <class Formula>
void run(const Workers& workers, const ScalarElementwise& op, const Formula& formula) {
  elementwise_detail::run_blocks<Element>(workers, op, formula);
}

}  // namespace EI_NAMESPACE
