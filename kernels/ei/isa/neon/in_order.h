// What the inner loops for in-order cores share. These cores issue two neighbouring instructions at
// once, or wait, so the loops are written an instruction at a time, in the order of issue.
//
// Both read 64 bits a cycle, and a 128-bit load stops everything for two. So a vector comes in
// three pieces: the low half straight in, the high half into a general register, and an insert.
//
//   Cortex-A55   Each piece issues beside a multiply.
//   Cortex-A53   Only the general load does. The other two issue beside each other, in a cycle
//                without a multiply, and that cycle cannot come four after a floating-point one.
#pragma once

#include <utility>

#include "ei/simd/base.h"

#if defined(EI_SCHEDULE_CORTEX_A53) || defined(EI_SCHEDULE_CORTEX_A55)
#define EI_IN_ORDER 1
#endif

namespace EI_NAMESPACE {

constexpr int kPieceBytes = 8;

template <int Offset, class Vector>
EI_INLINE void load_low(Vector& to, const void* from) {
  __asm__ volatile("ldr %d0, [%1, %2]" : "=w"(to) : "r"(from), "i"(Offset) : "memory");
}

template <int Offset>
EI_INLINE void load_high(std::uint64_t& to, const void* from) {
  __asm__ volatile("ldr %0, [%1, %2]" : "=r"(to) : "r"(from), "i"(Offset) : "memory");
}

template <class Vector>
EI_INLINE void insert_high(Vector& to, std::uint64_t high) {
  __asm__ volatile("ins %0.d[1], %1" : "+w"(to) : "r"(high));
}

// The first lane alone.
template <int Bytes, class Vector>
EI_INLINE void load_lane(Vector& to, const void* from) {
  static_assert(Bytes == 2 || Bytes == 4);
  if constexpr (Bytes == 2) {
    __asm__ volatile("ldr %h0, [%1]" : "=w"(to) : "r"(from) : "memory");
  } else {
    __asm__ volatile("ldr %s0, [%1]" : "=w"(to) : "r"(from) : "memory");
  }
}

template <class Body, int... I>
EI_INLINE void for_constants(std::integer_sequence<int, I...>, const Body& body) {
  (body(std::integral_constant<int, I>{}), ...);
}

// Calls body(i), where `i` is a constant, for 0 to Count - 1.
template <int Count, class Body>
EI_INLINE void for_constants(const Body& body) {
  for_constants(std::make_integer_sequence<int, Count>{}, body);
}

}  // namespace EI_NAMESPACE
