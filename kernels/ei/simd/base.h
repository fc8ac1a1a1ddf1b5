// What the headers of every instruction set build on.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "ei/runtime/workers.h"

#define EI_INLINE inline __attribute__((always_inline))
#define EI_INLINE_LAMBDA __attribute__((always_inline))
#define EI_NOINLINE __attribute__((noinline))
#define EI_UNROLL _Pragma("GCC unroll 64")

namespace EI_NAMESPACE {

constexpr int kCacheLine = 64;

// The bits of an IEEE binary16.
enum class Half : std::uint16_t {};
// An 8-bit value, signed or not. Its Encoding says which.
using Byte = std::uint8_t;

template <class T, int Count>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Count * sizeof(T))));
};

template <class Vector>
using LaneOf = std::decay_t<decltype(Vector{}[0])>;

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

template <class Vector, std::size_t... Lane>
EI_INLINE Vector splat_as(float value, std::index_sequence<Lane...>) {
  return Vector{(static_cast<void>(Lane), static_cast<LaneOf<Vector>>(value))...};
}

template <class Vector>
EI_INLINE Vector splat_as(float value) {
  return splat_as<Vector>(value, std::make_index_sequence<sizeof(Vector) / sizeof(Vector{}[0])>{});
}

// Keeps a pointer in a register of its own. Otherwise compilers index it, and then can neither
// pair its loads and stores nor let them advance it.
template <class T>
EI_INLINE T* opaque(T* pointer) {
  __asm__("" : "+r"(pointer));
  return pointer;
}

// The same, and what it points to is loaded on every turn of a loop rather than kept in registers.
template <class T>
EI_INLINE T* reloaded(T* pointer) {
  __asm__ volatile("" : "+r"(pointer));
  return pointer;
}

// Calls body(width), where `width` is a constant: the most bytes, a power of two up to `Most`, that
// `count` fills.
template <int Most, class Body>
EI_INLINE void with_width(Index count, const Body& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_width<(Most > 4 ? Most / 2 : 1)>(count, body);
  }
  body(std::integral_constant<int, Most>{});
}

// Calls body(at) for vectors of `Width` that cover `count`, which is at least that. The last one
// overlaps its neighbour rather than being partial.
template <int Width, class Body>
EI_INLINE void for_vectors(Index count, const Body& body) {
  for (Index at = 0; at < count; at += Width) body(min(at, count - Width));
}

// A microkernel's largest register tile: rows of the output by vectors of its channels.
struct TileShape {
  int rows, vectors;
  // A narrower panel leaves registers for more rows, up to this many.
  int most_rows = 0;

  constexpr bool operator==(const TileShape& other) const {
    return rows == other.rows && vectors == other.vectors && most_rows == other.most_rows;
  }
  constexpr int rows_for(int width) const {
    return static_cast<int>(max(rows, min(rows * vectors / width, most_rows)));
  }
};

}  // namespace EI_NAMESPACE
