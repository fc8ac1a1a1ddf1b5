// Between bytes in memory and 32-bit lanes. Each instruction set uses its intrinsics, because GCC
// widens and narrows a generic vector lane by lane.
#pragma once

#include <type_traits>

#include "ei/config.h"

#if defined(EI_ISA_AVX512)
#include "ei/isa/x86/avx512_bytes.h"
#elif defined(EI_ISA_AVX2)
#include "ei/isa/x86/avx2_bytes.h"
#elif defined(EI_ISA_NEON)
#include "ei/isa/neon/bytes.h"
#else
#include "ei/isa/portable/bytes.h"
#endif
