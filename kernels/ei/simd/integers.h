// Vectors of 8-bit values, for the integer kernels. isa/portable/integers.h says what each name
// of an instruction set promises.
#pragma once

#include "ei/encoding.h"
#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

using Bytes = VectorOf<Byte, kVectorBytes>::Type;
// Sums may wrap around on the way to a total that fits.
using WrappingVec = VectorOf<std::uint32_t, kLanes>::Type;

EI_INLINE Vec to_float(IntVec value) { return __builtin_convertvector(value, Vec); }

// Within 2^22 of this float all floats are whole numbers, and their bits count up by one.
constexpr float kWhole = 0x1.8p23f;
constexpr std::int32_t kWholeBits = 0x4b400000;
// With a zero point added, this many steps still fit 16 bits.
constexpr float kMostSteps = 32000;

// Centring for an instruction set that widens bytes as it loads them.
template <IntVec (*Widen)(const Byte*)>
class CentringByLoads {
 public:
  explicit CentringByLoads(const Encoding& from)
      : bits_(IntVec{} + (kWholeBits | from.flip())),
        zero_(splat(kWhole + static_cast<float>(from.zero()))) {}

  EI_INLINE void operator()(const Byte* from, Vec (&to)[4]) const {
    EI_UNROLL
    for (int v = 0; v < 4; ++v) to[v] = (Vec)(Widen(from + v * kLanes) ^ bits_) - zero_;
  }

 private:
  IntVec bits_;
  Vec zero_;
};

// For a microkernel's Steps: a 32-bit lane takes a group of operands and as many 8-bit weights.
template <class Value, class Total, IntVec (*LoadWeights)(const std::int8_t*),
          int Step = 4 / sizeof(Value)>
struct Int8Arithmetic {
  using Operand = Value;
  using Weight = std::int8_t;
  using Sum = Total;
  static constexpr int kChannels = kLanes, kGroup = 4 / sizeof(Value);
  static constexpr int kDepthStep = Step, kDepthUnit = kGroup;

  static EI_INLINE IntVec load_weights(const Weight* from) { return LoadWeights(from); }

  template <int Vectors>
  static EI_INLINE void add_row(Sum (&sums)[Vectors], const Operand* input,
                                const IntVec (&weights)[Vectors]) {
    const IntVec operands = IntVec{} + load_as<std::int32_t>(input);
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v].add(operands, weights[v]);
  }
};

// The same for a pair of 16-bit operands and a pair of 16-bit weights.
template <void (*AddPairProducts)(IntVec&, IntVec, IntVec)>
struct PairArithmetic {
  using Operand = std::int16_t;
  using Weight = std::int16_t;
  using Sum = IntVec;
  static constexpr int kChannels = kLanes, kGroup = 2, kDepthStep = 2, kDepthUnit = 2;

  static EI_INLINE IntVec load_weights(const Weight* from) { return load_as<IntVec>(from); }

  template <int Vectors>
  static EI_INLINE void add_row(Sum (&sums)[Vectors], const Operand* input,
                                const IntVec (&weights)[Vectors]) {
    const IntVec pair = IntVec{} + load_as<std::int32_t>(input);
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) AddPairProducts(sums[v], pair, weights[v]);
  }
};

}  // namespace EI_NAMESPACE

#if defined(EI_ISA_AVX512) || defined(EI_ISA_AVX2)
#include "ei/isa/x86/integers.h"
#elif defined(EI_ISA_NEON)
#include "ei/isa/neon/integers.h"
#else
#include "ei/isa/portable/integers.h"
#endif

namespace EI_NAMESPACE {

constexpr int kGroup = 4 / sizeof(Operand);
// Every operand of a group counted once.
constexpr std::int32_t kOnes = kGroup == 4 ? 0x01010101 : 0x00010001;

// What turns a tensor's byte into an Operand.
EI_INLINE Byte operand_flip(bool is_signed) { return (is_signed ? 0x80 : 0) ^ kOperandOffset; }

// Starts every row's sums from the same vectors.
template <int Rows, int Vectors>
EI_INLINE void start_sums(IntSum (&sums)[Rows][Vectors], const std::int32_t* from) {
  EI_UNROLL
  for (int r = 0; r < Rows; ++r) {
    if constexpr (kLoadsBeatMoves) __asm__ volatile("" : "+r"(from));
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[r][v].start(load_as<IntVec>(from + v * kLanes));
  }
}

// Rounds and writes the first `count` of some values of any size, but not NaN.
template <int Vectors>
EI_INLINE void store_rounded(const Rounding& rounding, Byte* to, const Vec* values, int count) {
  Vec limited[1][Vectors];
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) limited[0][v] = rounding.limit(values[v]);
  rounding.store(limited, [=](int) { return to; }, count);
}

// The first `count` bytes, 1 to kVectorBytes. Memory past them is not touched. An instruction set
// with masks has overloads of its own.
template <class = void>
EI_INLINE Bytes load_bytes(const Byte* from, int count) {
  Bytes value{};
  std::memcpy(&value, from, count);
  return value;
}

template <class = void>
EI_INLINE void store_bytes(Byte* to, Bytes value, int count) {
  std::memcpy(to, &value, count);
}

// widen() for the first `count` lanes, 1 to kLanes.
EI_INLINE IntVec widen_first(const Byte* from, int count) {
  if (count == kLanes) return widen(from);
  const Bytes padded = load_bytes(from, count);
  return widen(reinterpret_cast<const Byte*>(&padded));
}

}  // namespace EI_NAMESPACE
