// Settings for building the kernels on their own. A bundle has its own copy, written for its
// model and target.
#pragma once

#ifndef EI_NAMESPACE
#define EI_NAMESPACE edgeinfer_kernels
#endif

// One of EI_ISA_AVX512, EI_ISA_AVX2, EI_ISA_NEON and EI_ISA_PORTABLE is 1.
#if defined(EI_ISA_PORTABLE)
#elif defined(__AVX512F__)
#define EI_ISA_AVX512 1
#elif defined(__AVX2__) && defined(__FMA__)
#define EI_ISA_AVX2 1
#elif defined(__aarch64__)
#define EI_ISA_NEON 1
#else
#define EI_ISA_PORTABLE 1
#endif
