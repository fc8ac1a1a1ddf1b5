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

// SCVTF and FCVTNS take two turns each on one of the two pipes, and an addition half a turn.
constexpr std::int32_t kSumOrigin = kWholeBits;

#if defined(EI_DOT_PRODUCT) && !defined(EI_IN_ORDER)
constexpr bool kLoadsBeatMoves = true;
#else
constexpr bool kLoadsBeatMoves = false;
#endif

class Centring {
 public:
  explicit Centring(const Encoding& from)
      : zero_(vdupq_n_u8(from.zero() ^ from.flip())), is_signed_(from.is_signed) {}

  EI_INLINE void operator()(const Byte* from, Vec (&to)[4]) const {
    const uint8x16_t bytes = vld1q_u8(from);
    int16x8_t halves[2];
    if (__builtin_expect(is_signed_, 1)) {
      halves[0] = vsubl_s8(vget_low_s8((int8x16_t)bytes), vget_low_s8((int8x16_t)zero_));
      halves[1] = vsubl_high_s8((int8x16_t)bytes, (int8x16_t)zero_);
    } else {
      halves[0] = (int16x8_t)vsubl_u8(vget_low_u8(bytes), vget_low_u8(zero_));
      halves[1] = (int16x8_t)vsubl_high_u8(bytes, zero_);
    }
    const int32x4_t origin = vdupq_n_s32(kWholeBits);
    EI_UNROLL
    for (int i = 0; i < 2; ++i) {
      to[2 * i] = (Vec)vaddw_s16(origin, vget_low_s16(halves[i])) - kWhole;
      to[2 * i + 1] = (Vec)vaddw_high_s16(origin, halves[i]) - kWhole;
    }
  }

 private:
  uint8x16_t zero_;
  bool is_signed_;
};

// Adding kWhole rounds a value, and leaves it in the low 16 bits. The even part of the zero point
// goes in with it; an odd number would turn ties the other way.
class Rounding {
 public:
  explicit Rounding(const Encoding& to)
      : shift_(splat(kWhole + static_cast<float>((to.zero() & ~1) - 128))),
        low_(vdupq_n_s8(static_cast<std::int8_t>(to.low() - 128))),
        high_(vdupq_n_s8(static_cast<std::int8_t>(to.high() - 128))),
        flip_(vdupq_n_s8(to.is_signed ? 0 : -128)),
        is_odd_(to.zero() & 1),
        adjusts_(to.low() > 0 || to.high() < 255 || !to.is_signed) {}

  EI_INLINE Vec limit(Vec value) const { return clamp(value, splat(-512), splat(512)); }

  template <int Rows, int Vectors, class Place>
  EI_INLINE void store(const Vec (&values)[Rows][Vectors], const Place& place, int count) const {
    constexpr int kHalves = (Vectors + 1) / 2;
    int16x8_t shifted[Rows][Vectors], whole[Rows][kHalves];
    EI_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      shifted[i / Vectors][i % Vectors] = (int16x8_t)(values[i / Vectors][i % Vectors] + shift_);
    }
    EI_UNROLL
    for (int i = 0; i < Rows * kHalves; ++i) {
      const int r = i / kHalves, v = i % kHalves * 2;
      whole[r][v / 2] = vuzp1q_s16(shifted[r][v], shifted[r][v + 1 < Vectors ? v + 1 : v]);
    }
    if (is_odd_) {
      EI_UNROLL
      for (int i = 0; i < Rows * kHalves; ++i) whole[i / kHalves][i % kHalves] += 1;
    }
    int8x8_t first[Rows];
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) first[r] = vqmovn_s16(whole[r][0]);
    if constexpr (kHalves == 1) {
      store_rows(first, place, count);
    } else {
      int8x16_t both[Rows];
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) both[r] = vqmovn_high_s16(first[r], whole[r][1]);
      store_rows(both, place, count);
    }
  }

 private:
  EI_INLINE int8x16_t adjusted(int8x16_t bytes) const {
    return vminq_s8(vmaxq_s8(bytes, low_), high_) ^ flip_;
  }
  EI_INLINE int8x8_t adjusted(int8x8_t bytes) const {
    return vmin_s8(vmax_s8(bytes, vget_low_s8(low_)), vget_low_s8(high_)) ^ vget_low_s8(flip_);
  }

  template <int Rows, class Vector, class Place>
  EI_INLINE void store_rows(Vector (&bytes)[Rows], const Place& place, int count) const {
    if (__builtin_expect(adjusts_, 0)) {
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) bytes[r] = adjusted(bytes[r]);
    }
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vector row = bytes[r];
      std::memcpy(place(r), &row, count);
    }
  }

  Vec shift_;
  int8x16_t low_, high_, flip_;
  bool is_odd_, adjusts_;
};

// GCC keeps the table in registers only if its parts are variables of their own.
template <class Body>
EI_INLINE void with_lookup(const Byte* table, const Body& body) {
  const uint8x16x4_t first = vld1q_u8_x4(table), second = vld1q_u8_x4(table + 64);
  const uint8x16x4_t third = vld1q_u8_x4(table + 128), fourth = vld1q_u8_x4(table + 192);
  body([&](Bytes indices) EI_INLINE_LAMBDA {
    const auto at = (uint8x16_t)indices;
#if defined(EI_DOT_PRODUCT) && !defined(EI_IN_ORDER)
    // From the Cortex-A76 on, a TBX of four registers takes five turns, and a TBL three.
    return (Bytes)((vqtbl4q_u8(first, at) | vqtbl4q_u8(second, at ^ 64)) |
                   (vqtbl4q_u8(third, at ^ 128) | vqtbl4q_u8(fourth, at ^ 192)));
#else
    const uint8x16_t lower = vqtbx4q_u8(vqtbl4q_u8(first, at), second, at ^ 64);
    return (Bytes)vqtbx4q_u8(vqtbx4q_u8(lower, third, at ^ 128), fourth, at ^ 192);
#endif
  });
}

}  // namespace EI_NAMESPACE
