// What the CPU can do. Like all of runtime/, this is compiled without the target's flags.
#pragma once

#include "ei/runtime/architecture.h"
#include "ei/runtime/model.h"

namespace EI_NAMESPACE::runtime {

// The name of the first of `features` that this CPU lacks; null if it has all.
const char* missing_feature(Span<CpuFeature> features);

}  // namespace EI_NAMESPACE::runtime
