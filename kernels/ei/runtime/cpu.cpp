#include "ei/runtime/cpu.h"

namespace EI_NAMESPACE::runtime {

const char* missing_feature(Span<CpuFeature> features) {
  for (const CpuFeature& feature : features) {
    if (!is_present(feature)) return feature.name;
  }
  return nullptr;
}

}  // namespace EI_NAMESPACE::runtime
