#include "ei/runtime/cores.h"

#include "ei/runtime/cgroup.h"
#include "ei/runtime/system_file.h"

namespace EI_NAMESPACE::runtime {
namespace {

// What Linux gives the fastest core.
constexpr long kFullCapacity = 1024;

// Arm's Cortex-A53, A35, A55, A510 and A520.
bool is_little_design(long midr) {
  const long implementer = midr >> 24 & 0xff, part = midr >> 4 & 0xfff;
  return implementer == 0x41 &&
         ((part >= 0xd03 && part <= 0xd05) || part == 0xd46 || part == 0xd80);
}

// The design counts too, since some boards' kernels give every core the same capacity, or none.
long strength_of(int core) {
  char directory[64];
  snprintf(directory, sizeof directory, "/sys/devices/system/cpu/cpu%d", core);
  const long stated = SystemFile(directory, "cpu_capacity").number();
  const long capacity = stated > 0 ? stated : kFullCapacity;
  const long midr = SystemFile(directory, "regs/identification/midr_el1").number();
  return is_little_design(midr) ? capacity / 2 : capacity;
}

// `allowed` without the little cores of a big.LITTLE chip, unless it has no others.
cpu_set_t big_cores(const cpu_set_t& allowed) {
  float strengths[CPU_SETSIZE], weakest = __builtin_inff(), strongest = 0;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &allowed)) continue;
    const float strength = strengths[core] = static_cast<float>(strength_of(core));
    if (strength < weakest) weakest = strength;
    if (strength > strongest) strongest = strength;
  }
  // Cores of one kind differ a little, in their clocks. Of three kinds, the middle one is big.
  cpu_set_t big = allowed;
  for (int core = 0; core < CPU_SETSIZE && weakest < 0.75f * strongest; ++core) {
    if (CPU_ISSET(core, &allowed) && strengths[core] <= 1.1f * weakest) CPU_CLR(core, &big);
  }
  return big;
}

}  // namespace

Cores default_cores() {
  Cores found;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return found;
  const cpu_set_t big = big_cores(allowed);
  if (!CPU_EQUAL(&big, &allowed)) found.big = big;
  found.threads = within_cpu_quota(CPU_COUNT(&big));
  return found;
}

StayOnCores::StayOnCores(const cpu_set_t& cores) {
  if (CPU_COUNT(&cores) == 0 || sched_getaffinity(0, sizeof saved_, &saved_) != 0) return;
  cpu_set_t both;
  CPU_AND(&both, &saved_, &cores);
  moved_ = !CPU_EQUAL(&both, &saved_) && sched_setaffinity(0, sizeof both, &both) == 0;
}

StayOnCores::~StayOnCores() {
  if (moved_) sched_setaffinity(0, sizeof saved_, &saved_);
}

}  // namespace EI_NAMESPACE::runtime
