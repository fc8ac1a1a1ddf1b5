// What the CPU can do. Like all of runtime/, this is compiled without the target's flags.
#pragma once

#include "ei/runtime/model.h"

namespace EI_NAMESPACE::runtime {

// The first of `features`, spelt as in /proc/cpuinfo, that this CPU lacks; null if it has all.
const char* missing_feature(Span<const char*> features);

// The number of cores that the calling thread may run on.
int available_cores();

}  // namespace EI_NAMESPACE::runtime
