#pragma once

#include <stdio.h>

#include "ei/config.h"

namespace EI_NAMESPACE::runtime {

inline void print_json_string(const char* text) {
  putchar('"');
  for (; *text; ++text) {
    const auto byte = static_cast<unsigned char>(*text);
    if (byte < ' ' || byte == 0x7f || byte == '"' || byte == '\\') {
      printf("\\u%04x", byte);
    } else {
      putchar(byte);
    }
  }
  putchar('"');
}

// Prints `, "key": value`. JSON has no infinity or NaN, so they are null.
inline void print_json_number(const char* key, double value) {
  printf(", \"%s\": ", key);
  if (__builtin_isfinite(value)) {
    printf("%.7g", value);
  } else {
    fputs("null", stdout);
  }
}

// Prints `, "key": [...]`, with print_item(index) between the commas.
template <class PrintItem>
void print_json_list(const char* key, std::size_t count, const PrintItem& print_item) {
  printf(", \"%s\": [", key);
  for (std::size_t index = 0; index < count; ++index) {
    if (index > 0) fputs(", ", stdout);
    print_item(index);
  }
  putchar(']');
}

}  // namespace EI_NAMESPACE::runtime
