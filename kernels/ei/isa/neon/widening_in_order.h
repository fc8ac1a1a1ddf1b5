// The inner loop for bytes without SDOT, scheduled for in-order cores.
//
// A row takes its first group of operands times the first group of weights, adds the second pair's
// products in 16 bits, and adds those to its sums. Each of the three phases covers the whole row,
// so that no instruction waits for the one before. A register is loaded again as soon as its phase
// is over, and the inserts that complete the next step's weights ride beside those loads.
#pragma once

#include "ei/isa/neon/in_order.h"
#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

// With `Lowest`, a weight may be -128, and two products may not fit 16 bits.
template <class Sum, bool Lowest, int Rows, int Vectors>
class WideningPipeline {
  using Operand = std::int8_t;
  using Sums = Sum[Rows][Vectors];
  static constexpr int kStepBytes = 2 * Vectors * kVectorBytes;

 public:
  EI_INLINE WideningPipeline(const Operand* (&rows)[Rows], const std::int8_t* weights) {
    load_group(inputs_[0], rows[0]);
    for_constants<2 * Vectors>([&](auto v) EI_INLINE_LAMBDA {
      weights_[v] = load_as<IntVec>(weights + v * kVectorBytes);
    });
    load_group(inputs_[1], rows[0]);
  }

  // The last step loads nothing for the next, so that no operand is read past its end.
  template <bool Last, class Prefetcher>
  EI_INLINE void step(Sums& sums, const Operand* (&rows)[Rows], const void* weights,
                      Prefetcher& prefetcher) {
    for_constants<Rows>([&](auto row) EI_INLINE_LAMBDA {
      constexpr bool kReloads = !Last && row + 1 == Rows;
      int16x8_t low[Vectors], high[Vectors];
      for_constants<2>([&](auto group) EI_INLINE_LAMBDA {
        constexpr int kFirst = group * Vectors;
        for_constants<Vectors>([&](auto v) EI_INLINE_LAMBDA {
          multiply<group == 1 && !Lowest>(low[v], high[v], inputs_[group], weights_[kFirst + v]);
          if constexpr (kReloads) {
            load_high<kStepBytes + (kFirst + v) * kVectorBytes + kPieceBytes>(highs_[kFirst + v],
                                                                              weights);
          }
          if constexpr (row == 0) prefetcher.template part<2 * Vectors - 1 - kFirst - v>();
        });
        if constexpr (kReloads) reload<kFirst>(weights);
        if constexpr (kReloads || row + 1 < Rows)
          load_group(inputs_[group], rows[(row + 1) % Rows]);
        if constexpr (kReloads) insert_high(weights_[kFirst], highs_[kFirst]);
        if constexpr (group == 1 || Lowest) {
          for_constants<Vectors>([&](auto v) EI_INLINE_LAMBDA {
            add_pairs(sums[row][v].low, low[v]);
            add_pairs(sums[row][v].high, high[v]);
            if constexpr (kReloads && group == 1 && v == 0 && Vectors == 2) {
              insert_high(weights_[3], highs_[3]);
            }
          });
        }
      });
    });
  }

 private:
  static_assert(Vectors <= 2);

  template <int First>
  EI_INLINE void reload(const void* weights) {
    load_low<kStepBytes + First * kVectorBytes>(weights_[First], weights);
    if constexpr (Vectors == 2) {
      if constexpr (First > 0) insert_high(weights_[1], highs_[1]);
      load_low<kStepBytes + (First + 1) * kVectorBytes>(weights_[First + 1], weights);
    }
  }

  static EI_INLINE void load_group(IntVec& to, const Operand*& from) {
    __asm__ volatile("ld1r {%0.4s}, [%1], #4" : "=w"(to), "+r"(from) : : "memory");
  }

  template <bool Adds>
  static EI_INLINE void multiply(int16x8_t& low, int16x8_t& high, IntVec inputs, IntVec weights) {
    if constexpr (Adds) {
      __asm__ volatile("smlal %0.8h, %1.8b, %2.8b" : "+w"(low) : "w"(inputs), "w"(weights));
      __asm__ volatile("smlal2 %0.8h, %1.16b, %2.16b" : "+w"(high) : "w"(inputs), "w"(weights));
    } else {
      __asm__ volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(low) : "w"(inputs), "w"(weights));
      __asm__ volatile("smull2 %0.8h, %1.16b, %2.16b" : "=w"(high) : "w"(inputs), "w"(weights));
    }
  }

  static EI_INLINE void add_pairs(int32x4_t& sum, int16x8_t products) {
    __asm__ volatile("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(products));
  }

  IntVec inputs_[2], weights_[2 * Vectors];
  std::uint64_t highs_[2 * Vectors];
};

}  // namespace EI_NAMESPACE
