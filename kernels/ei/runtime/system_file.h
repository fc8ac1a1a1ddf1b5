// Reads the small text files of /proc and /sys. One that is missing is empty.
#pragma once

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ei/config.h"

namespace EI_NAMESPACE::runtime {

class SystemFile {
 public:
  SystemFile(const char* directory, const char* name) {
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%s/%s", directory, name);
    if (length < PATH_MAX) file_ = fopen(path, "re");
  }
  ~SystemFile() {
    free(line_);
    if (file_) fclose(file_);
  }
  SystemFile(const SystemFile&) = delete;
  SystemFile& operator=(const SystemFile&) = delete;

  // The next, without its end; null after the last.
  char* line() {
    if (!file_ || getline(&line_, &capacity_, file_) < 0) return nullptr;
    line_[strcspn(line_, "\n")] = '\0';
    return line_;
  }

  // That with which the next line starts, in decimal or after 0x; 0 if there is none.
  long number() {
    const char* text = line();
    return text ? strtol(text, nullptr, 0) : 0;
  }

 private:
  FILE* file_ = nullptr;
  char* line_ = nullptr;
  size_t capacity_ = 0;
};

}  // namespace EI_NAMESPACE::runtime
