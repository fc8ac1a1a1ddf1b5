#include "ei/runtime/cpu.h"

#include <sched.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace EI_NAMESPACE::runtime {
namespace {

// The generator reads the names in kFeatures, and refuses a profile that needs any other.
#if defined(__x86_64__)

enum Register { kEax, kEbx, kEcx, kEdx };

// The bits of XCR0 by which the system promises to save the wider registers.
constexpr unsigned kYmm = 0x06, kZmm = 0xe6;

struct Feature {
  const char* name;
  unsigned leaf, subleaf;
  Register word;
  int bit;
  unsigned saved_state;
};

constexpr Feature kFeatures[] = {
    {"sse2", 1, 0, kEdx, 26, 0},
    {"pni", 1, 0, kEcx, 0, 0},
    {"ssse3", 1, 0, kEcx, 9, 0},
    {"fma", 1, 0, kEcx, 12, kYmm},
    {"sse4_1", 1, 0, kEcx, 19, 0},
    {"sse4_2", 1, 0, kEcx, 20, 0},
    {"movbe", 1, 0, kEcx, 22, 0},
    {"popcnt", 1, 0, kEcx, 23, 0},
    {"avx", 1, 0, kEcx, 28, kYmm},
    {"f16c", 1, 0, kEcx, 29, kYmm},
    {"bmi1", 7, 0, kEbx, 3, 0},
    {"avx2", 7, 0, kEbx, 5, kYmm},
    {"bmi2", 7, 0, kEbx, 8, 0},
    {"avx512f", 7, 0, kEbx, 16, kZmm},
    {"avx512dq", 7, 0, kEbx, 17, kZmm},
    {"avx512cd", 7, 0, kEbx, 28, kZmm},
    {"avx512bw", 7, 0, kEbx, 30, kZmm},
    {"avx512vl", 7, 0, kEbx, 31, kZmm},
    {"avx512vbmi", 7, 0, kEcx, 1, kZmm},
    {"avx512_vnni", 7, 0, kEcx, 11, kZmm},
    {"avx512_fp16", 7, 0, kEdx, 23, kZmm},
    {"avx_vnni", 7, 1, kEax, 4, kYmm},
    {"avx512_bf16", 7, 1, kEax, 5, kZmm},
    {"abm", 0x80000001, 0, kEcx, 5, 0},
};

bool cpuid_bit(unsigned leaf, unsigned subleaf, Register word, int bit) {
  unsigned words[4] = {};
  __get_cpuid_count(leaf, subleaf, &words[kEax], &words[kEbx], &words[kEcx], &words[kEdx]);
  return words[word] >> bit & 1;
}

unsigned saved_state() {
  constexpr int kOsxsave = 27;
  if (!cpuid_bit(1, 0, kEcx, kOsxsave)) return 0;
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

bool present(const Feature& feature) {
  return cpuid_bit(feature.leaf, feature.subleaf, feature.word, feature.bit) &&
         (saved_state() & feature.saved_state) == feature.saved_state;
}

#elif defined(__aarch64__)

struct Feature {
  const char* name;
  unsigned long entry;
  int bit;
};

constexpr Feature kFeatures[] = {
    {"fp", AT_HWCAP, 0},        {"asimd", AT_HWCAP, 1},     {"aes", AT_HWCAP, 3},
    {"pmull", AT_HWCAP, 4},     {"sha1", AT_HWCAP, 5},      {"sha2", AT_HWCAP, 6},
    {"crc32", AT_HWCAP, 7},     {"atomics", AT_HWCAP, 8},   {"fphp", AT_HWCAP, 9},
    {"asimdhp", AT_HWCAP, 10},  {"asimdrdm", AT_HWCAP, 12}, {"jscvt", AT_HWCAP, 13},
    {"fcma", AT_HWCAP, 14},     {"lrcpc", AT_HWCAP, 15},    {"sha3", AT_HWCAP, 17},
    {"asimddp", AT_HWCAP, 20},  {"sha512", AT_HWCAP, 21},   {"sve", AT_HWCAP, 22},
    {"asimdfhm", AT_HWCAP, 23}, {"ilrcpc", AT_HWCAP, 26},   {"flagm", AT_HWCAP, 27},
    {"sve2", AT_HWCAP2, 1},     {"frint", AT_HWCAP2, 8},    {"i8mm", AT_HWCAP2, 13},
    {"bf16", AT_HWCAP2, 14},
};

bool present(const Feature& feature) { return getauxval(feature.entry) >> feature.bit & 1; }

#else
#error "edgeinfer's runtime needs x86-64 or 64-bit Arm"
#endif

}  // namespace

const char* missing_feature(Span<const char*> features) {
  for (const char* name : features) {
    bool found = false;
    for (const Feature& feature : kFeatures) {
      found = found || (strcmp(feature.name, name) == 0 && present(feature));
    }
    if (!found) return name;
  }
  return nullptr;
}

int available_cores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
}

}  // namespace EI_NAMESPACE::runtime
