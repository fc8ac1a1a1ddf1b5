#include "runner/failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace EI_NAMESPACE::runtime {

void fail(Exit status, const char* format, ...) {
  char message[8192];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  // Layer names and paths must not be able to steer the terminal.
  for (char* at = message; *at; ++at) {
    if (static_cast<unsigned char>(*at) < ' ' || *at == 0x7f) *at = '?';
  }
  fprintf(stderr, "runner: %s\n", message);
  exit(static_cast<int>(status));
}

FILE* open_or_fail(const char* path, const char* mode) {
  FILE* file = fopen(path, mode);
  if (!file) fail(Exit::bad_input, "cannot open %s: %s", path, strerror(errno));
  return file;
}

void* allocate_or_fail(std::size_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, 64, bytes ? bytes : 1) != 0) {
    fail(Exit::machine, "out of memory (%zu bytes wanted)", bytes);
  }
  return memset(memory, 0, bytes);
}

}  // namespace EI_NAMESPACE::runtime
