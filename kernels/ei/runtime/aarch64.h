// Include architecture.h.
#pragma once

#include <sys/auxv.h>

#include <cstdint>

#include "ei/config.h"

// For old_glibc.cpp.
#define EI_JUMP(symbol) "b " symbol
#define EI_FIRST_GLIBC "GLIBC_2.17"
#define EI_AFFINITY_GLIBC "GLIBC_2.17"

namespace EI_NAMESPACE::runtime {

struct CpuFeature {
  const char* name;
  unsigned long entry;  // Of the auxiliary vector.
  int bit;
};

inline bool is_present(const CpuFeature& feature) {
  return getauxval(feature.entry) >> feature.bit & 1;
}

constexpr std::uint64_t kModeBitsToSet = 1u << 24;  // Flush to zero.
// All else, with the rounding mode and the traps. FZ16 would lose halves below 6e-5, which cost no
// time, and AHP would hide their overflow.
constexpr std::uint64_t kModeBitsToClear = 0x06c89f07;

inline std::uint64_t float_mode() {
  std::uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
inline void set_float_mode(std::uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
inline void relax() { __asm__ volatile("yield"); }

}  // namespace EI_NAMESPACE::runtime
