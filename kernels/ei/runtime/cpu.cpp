#include "ei/runtime/cpu.h"

#include <sched.h>

namespace EI_NAMESPACE::runtime {

const char* missing_feature(Span<CpuFeature> features) {
  for (const CpuFeature& feature : features) {
    if (!is_present(feature)) return feature.name;
  }
  return nullptr;
}

int available_cores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
}

}  // namespace EI_NAMESPACE::runtime
