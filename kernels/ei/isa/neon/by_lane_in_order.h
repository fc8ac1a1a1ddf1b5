// by_lane.h's inner loop for in-order cores: the same sums in the same order, but every operand is
// loaded in pieces between the multiplies that come before its own.
//
// A register of inputs holds 64 bits of each of two rows. That lasts for half a step, so a 6x4
// tile has room for the inputs of two halves, beside two vectors of weights and its 24 sums.
//
// A stage multiplies one vector of weights by one lane of each row. Meanwhile it loads the next
// vector, `w`, and one pair of rows for the next half, `x`. Each column here is a cycle:
//
//   Cortex-A55   row 0    row 1    row 2    row 3    row 4    row 5
//                low w    high x   low x    insert w high w   insert x
//
//   Cortex-A53   low w    row 0    row 1    row 2    low x    row 3    row 4    row 5
//                insert x high x                     insert w high w
#pragma once

#include "ei/isa/neon/by_lane.h"
#include "ei/isa/neon/in_order.h"

namespace EI_NAMESPACE {

// The whole steps of one run, for one shape of tile.
template <class A, int Rows, int Vectors>
class LanePipeline {
  using Vector = decltype(A::load_weights(nullptr));
  using Operand = typename A::Operand;
  using Sums = typename A::Sum[Rows][Vectors];

  static constexpr int kPairs = (Rows + 1) / 2;
  static constexpr int kPerPiece = kPieceBytes / sizeof(Operand);
  static constexpr int kLanesPerRow = kPerPiece / A::kGroup;
  static constexpr int kStages = kLanesPerRow * Vectors;  // In half a step.
  static constexpr int kMultiplies = kStages * Rows;
  static_assert(A::kDepthStep == 2 * kPerPiece);

  // The row before whose multiply each piece comes.
#if defined(EI_SCHEDULE_CORTEX_A53)
  static constexpr int kLowInputs = 3, kInsertInputs = Rows;
#else
  static constexpr int kLowInputs = 2, kInsertInputs = 5;
#endif
  static constexpr int kHighInputs = 1, kInsertWeights = 3, kHighWeights = min(4, Rows - 1);

 public:
  EI_INLINE LanePipeline(const Operand* (&rows)[Rows], const void* weights) {
    weights_[0] = load_as<Vector>(weights);
    load_high<sizeof(Vector) + kPieceBytes>(high_weights_, weights);
    for_constants<kPairs>([&](auto pair) EI_INLINE_LAMBDA { load_low_inputs<0, pair>(rows); });
    for_constants<Rows / 2>([&](auto pair) EI_INLINE_LAMBDA { load_high_inputs<pair>(rows); });
    for_constants<Rows / 2>(
        [&](auto pair) EI_INLINE_LAMBDA { insert_high(inputs_[0][pair], high_inputs_[pair]); });
  }

  // The last step loads nothing for the next, so that no operand is read past its end.
  template <bool Last, class Prefetcher>
  EI_INLINE void step(Sums& sums, const Operand* (&rows)[Rows], const void* weights,
                      Prefetcher& prefetcher) {
    for_constants<2 * kMultiplies>([&](auto index) EI_INLINE_LAMBDA {
      constexpr int kStage = index / Rows, kRow = index % Rows, kHalf = kStage / kStages;
      constexpr int kNext = (kStage + 1) * sizeof(Vector);
      constexpr bool kLoadsWeights = !Last || kStage + 1 < 2 * kStages;
      if constexpr (kLoadsWeights && kRow == 0) load_low<kNext>(weights_[1 - kStage % 2], weights);
      if constexpr (!Last || kHalf == 0) load_inputs<1 - kHalf, index % kMultiplies>(rows);
      if constexpr (kLoadsWeights && kRow == kInsertWeights) {
        insert_high(weights_[1 - kStage % 2], high_weights_);
      }
      if constexpr ((!Last || kStage + 2 < 2 * kStages) && kRow == kHighWeights) {
        load_high<kNext + sizeof(Vector) + kPieceBytes>(high_weights_, weights);
      }
      // The last stages have no inputs left to load.
      if constexpr (kRow == kHighInputs) prefetcher.template part<2 * kStages - 1 - kStage>();

      constexpr int kLane = kRow % 2 * kLanesPerRow + kStage % kStages / Vectors;
      add_product_by_lane<kLane>(sums[kRow][kStage % Vectors], weights_[kStage % 2],
                                 inputs_[kHalf][kRow / 2]);

      if constexpr ((!Last || kHalf == 0) && (index + 1) % kMultiplies == 0) {
        load_inputs<1 - kHalf, kMultiplies>(rows);
      }
    });
  }

 private:
  // Whether a pair's piece comes before this multiply. In a narrow tile, some come after the last.
  static constexpr bool is_due(int pair, int row, int multiply) {
    return min(pair * Rows + row, kMultiplies) == multiply;
  }

  template <int Half, int Multiply, int Pair = 0>
  EI_INLINE void load_inputs(const Operand* (&rows)[Rows]) {
    constexpr bool kHasHigh = 2 * Pair + 1 < Rows;
    if constexpr (kHasHigh && is_due(Pair, kHighInputs, Multiply)) load_high_inputs<Pair>(rows);
    if constexpr (is_due(Pair, kLowInputs, Multiply)) load_low_inputs<Half, Pair>(rows);
    if constexpr (kHasHigh && is_due(Pair, kInsertInputs, Multiply)) {
      insert_high(inputs_[Half][Pair], high_inputs_[Pair]);
    }
    if constexpr (Pair + 1 < kPairs) load_inputs<Half, Multiply, Pair + 1>(rows);
  }

  template <int Half, int Pair>
  EI_INLINE void load_low_inputs(const Operand* (&rows)[Rows]) {
    __asm__ volatile("ldr %d0, [%1], 8"
                     : "=w"(inputs_[Half][Pair]), "+r"(rows[2 * Pair])
                     :
                     : "memory");
  }

  template <int Pair>
  EI_INLINE void load_high_inputs(const Operand* (&rows)[Rows]) {
    __asm__ volatile("ldr %0, [%1], 8"
                     : "=&r"(high_inputs_[Pair]), "+r"(rows[2 * Pair + 1])
                     :
                     : "memory");
  }

  Vector inputs_[2][kPairs], weights_[2];
  std::uint64_t high_inputs_[kPairs], high_weights_;
};

template <class A>
struct InOrderLaneSteps : LaneSteps<A> {
  // A lower tile waits for its own sums whatever is done, and widened weights come whole.
  template <int Rows, int Vectors>
  using Pipeline =
      std::conditional_t<Rows >= 4 && sizeof(typename A::Weight) == sizeof(typename A::Operand),
                         LanePipeline<A, Rows, Vectors>, void>;

  // By lane too, since a broadcast would take a multiply's cycle.
  template <int Rows, int Vectors>
  static EI_INLINE void one(typename A::Sum (&sums)[Rows][Vectors],
                            const typename A::Operand* (&rows)[Rows], Index at,
                            const typename A::Weight* weights) {
    using Vector = decltype(A::load_weights(nullptr));
    // The barrier keeps the compiler from loading all the weights first, and spilling sums.
    const auto load_weights = [&](int v) EI_INLINE_LAMBDA {
      __asm__ volatile("" : "+r"(weights));
      return A::load_weights(weights + v * A::kChannels * A::kGroup);
    };
    Vector inputs[Rows], next = load_weights(0);
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      load_lane<A::kGroup * sizeof(typename A::Operand)>(inputs[r], rows[r] + at);
    }
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vector current = next;
      if (v + 1 < Vectors) next = load_weights(v + 1);
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) add_product_by_lane<0>(sums[r][v], current, inputs[r]);
    }
  }
};

#if defined(EI_IN_ORDER)
template <class Arithmetic>
using ScheduledLaneSteps = InOrderLaneSteps<Arithmetic>;
#else
template <class Arithmetic>
using ScheduledLaneSteps = LaneSteps<Arithmetic>;
#endif

}  // namespace EI_NAMESPACE
