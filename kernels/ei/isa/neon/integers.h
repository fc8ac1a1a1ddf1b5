// Integer arithmetic on AArch64, with SDOT or without. Include ei/simd/integers.h.
#pragma once

#include "ei/isa/neon/widening_in_order.h"

namespace EI_NAMESPACE {

using Operand = std::int8_t;
constexpr int kOperandOffset = 128;

EI_INLINE IntVec load_weights(const std::int8_t* from) { return load_as<IntVec>(from); }

#if defined(EI_DOT_PRODUCT)
constexpr TileShape kInt8Tile{6, 4};

struct IntSum {
  IntVec value;

  EI_INLINE void start(IntVec first) { value = first; }
  EI_INLINE void add(IntVec operands, IntVec weights) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(value) : "w"(weights), "w"(operands));
  }
  EI_INLINE IntVec total() const { return value; }
};

// IntSum::add() with one group of `operands` in every lane.
template <int Lane>
EI_INLINE void add_product_by_lane(IntSum& sum, IntVec weights, IntVec operands) {
  __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[%3]"
                   : "+w"(sum.value)
                   : "w"(weights), "w"(operands), "i"(Lane));
}

template <bool Lowest>
using Int8Steps = ScheduledLaneSteps<Int8Arithmetic<Operand, IntSum, load_weights, 16>>;
#else
constexpr TileShape kInt8Tile{4, 2};

// Each channel's sum is kept in two neighbouring lanes until the end.
struct IntSum {
  int32x4_t low, high;

  EI_INLINE void start(IntVec first) {
    low = vzip1q_s32((int32x4_t)first, vdupq_n_s32(0));
    high = vzip2q_s32((int32x4_t)first, vdupq_n_s32(0));
  }
  EI_INLINE void add(IntVec operands, IntVec weights) {
    const auto x = (int8x16_t)operands, w = (int8x16_t)weights;
    low = vpadalq_s16(low, vmull_s8(vget_low_s8(x), vget_low_s8(w)));
    high = vpadalq_s16(high, vmull_high_s8(x, w));
  }
  // Two add()s in three quarters of the instructions. Products are paired in 16 bits, which
  // overflow if both are -128 * -128: no weight may be -128.
  EI_INLINE void add_pair(IntVec operands, IntVec weights, IntVec more, IntVec more_weights) {
    int16x8_t first, second;
    __asm__ volatile(
        "smull %2.8h, %4.8b, %5.8b\n\t"
        "smull2 %3.8h, %4.16b, %5.16b\n\t"
        "smlal %2.8h, %6.8b, %7.8b\n\t"
        "smlal2 %3.8h, %6.16b, %7.16b\n\t"
        "sadalp %0.4s, %2.8h\n\t"
        "sadalp %1.4s, %3.8h"
        : "+w"(low), "+w"(high), "=&w"(first), "=&w"(second)
        : "w"(operands), "w"(weights), "w"(more), "w"(more_weights));
  }
  EI_INLINE IntVec total() const { return (IntVec)vpaddq_s32(low, high); }
};

template <bool Lowest>
struct Int8Steps : BroadcastSteps<Int8Arithmetic<Operand, IntSum, load_weights, 8>> {
#if defined(EI_IN_ORDER)
  template <int Rows, int Vectors>
  using Pipeline = WideningPipeline<IntSum, Lowest, Rows, Vectors>;
#endif

  template <int Rows, int Vectors>
  static EI_INLINE void step(IntSum (&sums)[Rows][Vectors], const Operand* (&rows)[Rows], Index&,
                             const std::int8_t* weights) {
    IntVec weight[2 * Vectors];
    EI_UNROLL
    for (int v = 0; v < 2 * Vectors; ++v) weight[v] = load_weights(weights + v * kVectorBytes);
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      IntVec first, second;
      // The compilers' own code for this takes twice the instructions.
      __asm__ volatile("ld1r {%0.4s}, [%2], #4\n\tld1r {%1.4s}, [%2], #4"
                       : "=w"(first), "=w"(second), "+r"(rows[r])
                       :
                       : "memory");
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        if constexpr (Lowest) {
          sums[r][v].add(first, weight[v]);
          sums[r][v].add(second, weight[Vectors + v]);
        } else {
          sums[r][v].add_pair(first, weight[v], second, weight[Vectors + v]);
        }
      }
    }
  }
};
#endif

constexpr TileShape kInt16Tile{6, 4};

// A register of weights holds two vectors of channels, for SMLAL and SMLAL2.
struct Int16Steps {
  using Operand = std::int16_t;
  using Weight = std::int16_t;
  using Sum = IntVec;
  static constexpr int kChannels = kLanes, kGroup = 1, kDepthStep = 8, kDepthUnit = kDepthStep;

  template <int Rows, int Vectors>
  static EI_INLINE void step(Sum (&sums)[Rows][Vectors], const Operand* (&rows)[Rows], Index& at,
                             const Weight* weights) {
    int16x8_t inputs[Rows];
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) inputs[r] = vld1q_s16(rows[r] + at);
    add_lanes<0>(sums, inputs, weights);
    at += kDepthStep;
  }

 private:
  template <int Lane, int Rows, int Vectors>
  static EI_INLINE void add_lanes(Sum (&sums)[Rows][Vectors], const int16x8_t (&inputs)[Rows],
                                  const Weight* weights) {
    EI_UNROLL
    for (int v = 0; v < Vectors; v += 2) {
      const Weight* from = weights + (Lane * Vectors + v) * kLanes;
      const int16x8_t both =
          v + 1 < Vectors ? vld1q_s16(from) : vcombine_s16(vld1_s16(from), vdup_n_s16(0));
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) {
        __asm__ volatile("smlal %0.4s, %1.4h, %2.h[%3]"
                         : "+w"(sums[r][v])
                         : "w"(both), "x"(inputs[r]), "i"(Lane));
      }
      if (v + 1 == Vectors) break;
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) {
        __asm__ volatile("smlal2 %0.4s, %1.8h, %2.h[%3]"
                         : "+w"(sums[r][(v + 1) % Vectors])
                         : "w"(both), "x"(inputs[r]), "i"(Lane));
      }
    }
    if constexpr (Lane + 1 < kDepthStep) add_lanes<Lane + 1>(sums, inputs, weights);
  }
};

EI_INLINE IntVec widen(const Byte* from) {
  constexpr Bytes kSpread = {0, 16, 16, 16, 1, 16, 16, 16, 2, 16, 16, 16, 3, 16, 16, 16};
  const auto bytes = (uint8x16_t)vdupq_n_u32(load_as<std::uint32_t>(from));
  return (IntVec)vqtbl1q_u8(bytes, (uint8x16_t)kSpread);
}

EI_INLINE IntVec widen_signed(const Byte* from, Byte flip) {
  return (IntVec)vmovl_s8((int8x8_t)veor_u8(vld1_u8(from), vdup_n_u8(flip)));
}

EI_INLINE void interleave(const Bytes (&rows)[4], Operand* to) {
  const uint8x16x2_t first = vzipq_u8((uint8x16_t)rows[0], (uint8x16_t)rows[1]);
  const uint8x16x2_t second = vzipq_u8((uint8x16_t)rows[2], (uint8x16_t)rows[3]);
  EI_UNROLL
  for (int half = 0; half < 2; ++half, to += 32) {
    store_as(to, vzip1q_u16((uint16x8_t)first.val[half], (uint16x8_t)second.val[half]));
    store_as(to + 16, vzip2q_u16((uint16x8_t)first.val[half], (uint16x8_t)second.val[half]));
  }
}

class Rounding {
 public:
  explicit Rounding(const Encoding& to)
      : zero_(vdupq_n_s16(to.zero())),
        low_(vdupq_n_u8(to.low())),
        high_(vdupq_n_u8(to.high())),
        flip_(vdupq_n_u8(to.flip())) {}

  template <int Vectors>
  EI_INLINE void store(Byte* to, const Vec (&values)[Vectors], int count) const {
    const auto pair = [&](int v) __attribute__((always_inline)) {
      const int16x4_t half = vqmovn_s32(vcvtnq_s32_f32(values[v < Vectors ? v : 0]));
      const int32x4_t other = vcvtnq_s32_f32(values[v + 1 < Vectors ? v + 1 : 0]);
      return vqaddq_s16(vqmovn_high_s32(half, other), zero_);
    };
    const uint8x8_t first = vqmovun_s16(pair(0));
    const uint8x16_t packed =
        Vectors <= 2 ? vcombine_u8(first, vdup_n_u8(0)) : vqmovun_high_s16(first, pair(2));
    const uint8x16_t bytes = veorq_u8(vminq_u8(vmaxq_u8(packed, low_), high_), flip_);
    std::memcpy(to, &bytes, count);
  }

 private:
  int16x8_t zero_;
  uint8x16_t low_, high_, flip_;
};

class Lookup {
 public:
  explicit Lookup(const Byte* table) {
    for (int i = 0; i < 16; ++i) parts_[i / 4].val[i % 4] = vld1q_u8(table + 16 * i);
  }

  EI_INLINE Bytes operator()(Bytes indices) const {
    uint8x16_t found = vqtbl4q_u8(parts_[0], (uint8x16_t)indices);
    EI_UNROLL
    for (int part = 1; part < 4; ++part) {
      indices -= 64;
      found = vqtbx4q_u8(found, parts_[part], (uint8x16_t)indices);
    }
    return (Bytes)found;
  }

 private:
  uint8x16x4_t parts_[4];
};

}  // namespace EI_NAMESPACE
