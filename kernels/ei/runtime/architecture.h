// What the runtime needs of the CPU's architecture: CpuFeature and is_present(); the floating-point
// mode, with the bits to set and to clear for an inference; and relax(), for a spin loop.
#pragma once

#if defined(__x86_64__)
#include "ei/runtime/x86_64.h"
#elif defined(__aarch64__)
#include "ei/runtime/aarch64.h"
#else
#error "edgeinfer's runtime needs x86-64 or 64-bit Arm"
#endif
