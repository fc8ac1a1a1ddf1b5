// Include architecture.h.
#pragma once

#include <cpuid.h>

#include <cstdint>

#include "ei/config.h"

// For old_glibc.cpp. Before 2.3.4, the functions for affinity took other arguments.
#define EI_JUMP(symbol) "jmp " symbol "@PLT"
#define EI_FIRST_GLIBC "GLIBC_2.2.5"
#define EI_AFFINITY_GLIBC "GLIBC_2.3.4"

namespace EI_NAMESPACE::runtime {

enum Register { kEax, kEbx, kEcx, kEdx };

// The bits of XCR0 by which the system promises to save the wider registers.
constexpr unsigned kYmm = 0x06, kZmm = 0xe6;

struct CpuFeature {
  const char* name;
  unsigned leaf, subleaf;
  Register word;
  int bit;
  unsigned saved_state;
};

inline bool cpuid_bit(unsigned leaf, unsigned subleaf, Register word, int bit) {
  unsigned words[4] = {};
  __get_cpuid_count(leaf, subleaf, &words[kEax], &words[kEbx], &words[kEcx], &words[kEdx]);
  return words[word] >> bit & 1;
}

inline unsigned saved_state() {
  constexpr int kOsxsave = 27;
  if (!cpuid_bit(1, 0, kEcx, kOsxsave)) return 0;
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

inline bool is_present(const CpuFeature& feature) {
  return cpuid_bit(feature.leaf, feature.subleaf, feature.word, feature.bit) &&
         (saved_state() & feature.saved_state) == feature.saved_state;
}

// Flush to zero, denormals are zero, and every exception is masked.
constexpr std::uint64_t kModeBitsToSet = 0x8040 | 0x1f80;
constexpr std::uint64_t kModeBitsToClear = 0x6000;  // Round to nearest.

inline std::uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
inline void set_float_mode(std::uint64_t mode) {
  __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode));
}
inline void relax() { __builtin_ia32_pause(); }

}  // namespace EI_NAMESPACE::runtime
