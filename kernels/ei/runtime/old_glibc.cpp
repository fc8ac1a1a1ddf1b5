// Lets a shared library load on an older glibc than the compiler's.
//
// The linker binds each function to its newest version, so a library made with glibc 2.34 needs
// 2.34. CMakeLists.txt wraps the functions below, whose first versions serve us as well.
#ifdef EI_OLD_GLIBC

#include "ei/runtime/architecture.h"

// A jump passes on any arguments. Each has a section of its own, so that unused ones are dropped.
// clang-format off
#define EI_WRAP(name, first) __asm__(                 \
    ".pushsection .text.__wrap_" #name ", \"ax\"\n"   \
    ".balign 4\n"                                     \
    ".globl __wrap_" #name "\n"                       \
    ".hidden __wrap_" #name "\n"                      \
    ".type __wrap_" #name ", %function\n"             \
    "__wrap_" #name ": " EI_JUMP("first_" #name) "\n" \
    ".symver first_" #name ", " first "\n"            \
    ".popsection")
// clang-format on

EI_WRAP(pthread_create, "pthread_create@" EI_FIRST_GLIBC);
EI_WRAP(pthread_join, "pthread_join@" EI_FIRST_GLIBC);
EI_WRAP(pthread_setaffinity_np, "pthread_setaffinity_np@" EI_AFFINITY_GLIBC);
EI_WRAP(pthread_sigmask, "pthread_sigmask@" EI_FIRST_GLIBC);
EI_WRAP(exp, "exp@" EI_FIRST_GLIBC);
EI_WRAP(expf, "expf@" EI_FIRST_GLIBC);
EI_WRAP(fmod, "fmod@" EI_FIRST_GLIBC);
EI_WRAP(fmodf, "fmodf@" EI_FIRST_GLIBC);
EI_WRAP(log, "log@" EI_FIRST_GLIBC);
EI_WRAP(logf, "logf@" EI_FIRST_GLIBC);
EI_WRAP(pow, "pow@" EI_FIRST_GLIBC);
EI_WRAP(powf, "powf@" EI_FIRST_GLIBC);
EI_WRAP(sqrtf, "sqrtf@" EI_FIRST_GLIBC);
// The name that the headers of glibc 2.38 give it.
EI_WRAP(__isoc23_strtol, "strtol@" EI_FIRST_GLIBC);

#endif
