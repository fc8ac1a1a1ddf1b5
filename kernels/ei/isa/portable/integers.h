// Integer arithmetic for any CPU. Include ei/simd/integers.h.
#pragma once

namespace EI_NAMESPACE {

// An activation as the dot product takes it: its unsigned value less kOperandOffset. A 32-bit lane
// holds a group of them, and meets as many weights.
using Operand = std::int16_t;
constexpr int kOperandOffset = 0;
constexpr TileShape kInt8Tile{4, 2}, kInt16Tile{6, 2};

// A group of stored weights for each lane, as IntSum takes them.
EI_INLINE IntVec load_weights(const std::int8_t* from) {
  using Stored = VectorOf<std::int8_t, 2 * kLanes>::Type;
  using Wide = VectorOf<std::int16_t, 2 * kLanes>::Type;
  return (IntVec) __builtin_convertvector(load_as<Stored>(from), Wide);
}

// In each lane, adds the products of two pairs of 16-bit values.
EI_INLINE void add_pair_products(IntVec& sum, IntVec a, IntVec b) {
  const auto low = [](IntVec pairs) { return ((pairs & 0xffff) ^ 0x8000) - 0x8000; };
  sum = (IntVec)((WrappingVec)sum + (WrappingVec)(low(a) * low(b) + (a >> 16) * (b >> 16)));
}

// 2 * kLanes bytes that are signed once `flip` is applied, as 16-bit values.
EI_INLINE IntVec widen_signed(const Byte* from, Byte flip) {
  const auto flipped = load_as<VectorOf<Byte, 2 * kLanes>::Type>(from) ^ flip;
  return load_weights(reinterpret_cast<const std::int8_t*>(&flipped));
}

// In each lane, an exact sum of the products of a group of operands with a group of weights.
struct IntSum {
  IntVec value;

  EI_INLINE void start(IntVec first) { value = first; }
  EI_INLINE void add(IntVec operands, IntVec weights) {
    add_pair_products(value, operands, weights);
  }
  EI_INLINE IntVec total() const { return value; }
};

// The inner loops of the integer microkernels. One with `Lowest` false may assume that no weight is
// -128.
template <bool Lowest>
using Int8Steps = BroadcastSteps<Int8Arithmetic<Operand, IntSum, load_weights>>;
using Int16Steps = BroadcastSteps<PairArithmetic<add_pair_products>>;

// kLanes unsigned bytes, one to a lane.
EI_INLINE IntVec widen(const Byte* from) { return IntVec{from[0], from[1], from[2], from[3]}; }

// Writes kVectorBytes groups of operands: group i takes byte i of each row.
EI_INLINE void interleave(const Bytes (&rows)[2], Operand* to) {
  for (int i = 0; i < kVectorBytes; ++i) {
    to[2 * i] = rows[0][i];
    to[2 * i + 1] = rows[1][i];
  }
}

// What is added to each sum's bias: 0, or kWholeBits where a subtraction is quicker than a
// conversion to float.
constexpr std::int32_t kSumOrigin = 0;

// Whether a vector is better loaded again than copied, since a copy takes a multiplier's turn.
constexpr bool kLoadsBeatMoves = false;

// Makes floats of kVectorBytes values less their zero point.
using Centring = CentringByLoads<widen>;

// Rounds half to even, adds the zero point and saturates.
class Rounding {
 public:
  explicit Rounding(const Encoding& to)
      : low_(splat(static_cast<float>(to.low() - to.zero()))),
        high_(splat(static_cast<float>(to.high() - to.zero()))),
        zero_(to.zero() ^ to.flip()) {}

  // Makes any value but NaN fit for store(), and leaves its result the same.
  EI_INLINE Vec limit(Vec value) const { return value; }

  // Writes the first `count` values of row r to place(r). They are within kMostSteps of zero, or
  // come from limit().
  template <int Rows, int Vectors, class Place>
  EI_INLINE void store(const Vec (&values)[Rows][Vectors], const Place& place, int count) const {
    for (int i = 0; i < Rows * Vectors; ++i) {
      const int r = i / Vectors, v = i % Vectors;
      const auto rounded = (IntVec)(clamp(values[r][v], low_, high_) + kWhole) + zero_;
      Byte* const to = place(r) + v * kLanes;
      for (int lane = 0; lane < kLanes; ++lane) {
        if (v * kLanes + lane < count) to[lane] = static_cast<Byte>(rounded[lane]);
      }
    }
  }

 private:
  Vec low_, high_;
  int zero_;
};

// Calls body(lookup), where lookup(indices) gives those entries of a table of 256 bytes.
template <class Body>
EI_INLINE void with_lookup(const Byte* table, const Body& body) {
  body([table](Bytes indices) {
    for (int i = 0; i < kVectorBytes; ++i) indices[i] = table[indices[i]];
    return indices;
  });
}

}  // namespace EI_NAMESPACE
