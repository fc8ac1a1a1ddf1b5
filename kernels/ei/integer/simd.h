// Vectors of 8-bit values, for the integer kernels. portable.h says what each name promises.
//
// The kernels think of every tensor as unsigned: a signed one has its top bit flipped on the way in
// and out, which adds 128 to its values and to its zero point alike.
#pragma once

#include "ei/runtime/workers.h"
#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

using Byte = std::uint8_t;

template <class T, int Count>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Count * sizeof(T))));
};

constexpr int kVectorBytes = sizeof(Vec);
using Bytes = VectorOf<Byte, kVectorBytes>::Type;
// Sums may wrap around on the way to a total that fits.
using WrappingVec = VectorOf<std::uint32_t, kLanes>::Type;

template <class Vector>
EI_INLINE Vector load_as(const void* from) {
  Vector value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class Vector>
EI_INLINE void store_as(void* to, Vector value) {
  std::memcpy(to, &value, sizeof value);
}

EI_INLINE Vec to_float(IntVec value) { return __builtin_convertvector(value, Vec); }

// How an 8-bit tensor holds its values. The numbers are weights, since retraining moves them.
struct Encoding {
  bool is_signed = false;
  // As unsigned values: the zero point, and the least and the greatest that may be written.
  const Byte* levels = nullptr;

  Byte flip() const { return is_signed ? 0x80 : 0; }
  Byte zero() const { return levels[0]; }
  Byte low() const { return levels[1]; }
  Byte high() const { return levels[2]; }
};

}  // namespace EI_NAMESPACE

#if defined(EI_ISA_AVX512) || defined(EI_ISA_AVX2)
#include "ei/integer/x86.h"
#elif defined(EI_ISA_NEON)
#include "ei/integer/neon.h"
#else
#include "ei/integer/portable.h"
#endif

namespace EI_NAMESPACE {

constexpr int kGroup = 4 / sizeof(Operand);
constexpr int kIntegerTileChannels = kIntegerTileVectors * kLanes;

// As kGroup, kDepthUnit and the tile's width, for products of 16-bit values.
#if defined(EI_ISA_NEON)
constexpr int kWideGroup = 1;
constexpr int kWideDepthUnit = 8;
#else
constexpr int kWideGroup = 2;
constexpr int kWideDepthUnit = 2;
#endif
constexpr int kWideTileVectors = kVectorRegisters >= 32 ? 4 : 2;
constexpr int kWideTileChannels = kWideTileVectors * kLanes;

// What turns a tensor's byte into an Operand.
EI_INLINE Byte operand_flip(const Encoding& encoding) { return encoding.flip() ^ kOperandOffset; }

#if !defined(EI_ISA_AVX512)
// The first `count` bytes, 1 to kVectorBytes. Memory past them is not touched.
EI_INLINE Bytes load_first(const Byte* from, Index count) {
  Bytes value{};
  std::memcpy(&value, from, count);
  return value;
}

EI_INLINE void store_first(Byte* to, Bytes value, Index count) { std::memcpy(to, &value, count); }
#endif

// widen() for the first `count` lanes, 1 to kLanes.
EI_INLINE IntVec widen_first(const Byte* from, int count) {
  if (count == kLanes) return widen(from);
  const Bytes padded = load_first(from, count);
  return widen(reinterpret_cast<const Byte*>(&padded));
}

template <int Value>
struct Constant {
  static constexpr int value = Value;
};

// Calls body(Constant<width>) with the widest vector of at most `Most` bytes that `count` fills.
template <int Most, class Body>
EI_INLINE void with_width(Index count, const Body& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_width<(Most > 4 ? Most / 2 : 1)>(count, body);
  }
  body(Constant<Most>{});
}

// Calls body(at) for stretches of `Width` that cover `count`. The last may overlap its neighbour.
template <int Width, class Body>
EI_INLINE void for_stretches(Index count, const Body& body) {
  for (Index at = 0; at < count - (Width > 1 ? Width : 0); at += Width) body(at);
  if constexpr (Width > 1) body(count - Width);
}

inline void fill_operands(Operand* to, Index count, Operand value) {
  if (count <= 0) return;
  with_width<kLanes * kGroup>(count, [=](auto width) {
    constexpr int kWidth = decltype(width)::value;
    const auto values = typename VectorOf<Operand, kWidth>::Type{} + value;
    for_stretches<kWidth>(count, [=](Index at) { store_as(to + at, values); });
  });
}

}  // namespace EI_NAMESPACE
