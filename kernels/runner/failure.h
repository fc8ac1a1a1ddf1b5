#pragma once

#include <stdio.h>

#include <cstddef>

#include "ei/config.h"

namespace EI_NAMESPACE::runtime {

enum class Exit { check_failed = 1, bad_input = 2, machine = 3 };

// Prints the message and ends the runner.
[[noreturn]] __attribute__((format(printf, 2, 3))) void fail(Exit status, const char* format, ...);

FILE* open_or_fail(const char* path, const char* mode);

// Zeroed memory that lasts until the runner ends, or is given to free().
void* allocate_or_fail(std::size_t bytes);

template <class T, class Count>
T* allocate_array(Count count) {
  return static_cast<T*>(allocate_or_fail(static_cast<std::size_t>(count) * sizeof(T)));
}

}  // namespace EI_NAMESPACE::runtime
