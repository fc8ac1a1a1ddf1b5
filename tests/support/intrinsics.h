// compiled.py precompiles this: GCC spends longer on it than on the rest of most files.
#ifdef __aarch64__
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif
