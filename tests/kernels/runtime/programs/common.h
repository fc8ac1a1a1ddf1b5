// Runs in the folder that tests/support/embedded.py prepares.
#pragma once

#define _GNU_SOURCE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"

#define CHECK(condition)                                      \
  do {                                                        \
    if (!(condition)) {                                       \
      fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
      exit(1);                                                \
    }                                                         \
  } while (0)
#define OK(call) CHECK((call) == EDGEINFER_OK)

static inline void read_exactly(const char* path, void* to, size_t bytes) {
  FILE* file = fopen(path, "rb");
  CHECK(file && fread(to, 1, bytes, file) == bytes && fgetc(file) == EOF);
  fclose(file);
}

static inline net_context* make_context(net_weights* weights, int threads) {
  edgeinfer_options options = net_default_options();
  options.threads = threads;
  options.spin_microseconds = 20;
  net_context* context;
  OK(net_context_create(weights, &options, &context));
  return context;
}

#if NET_OUTPUT_COUNT == 1
static float input[NET_INPUT_0_ELEMENTS];

// Infers, and compares with ONNX Runtime's answer in the file `expected`.
static inline int gives(net_context* context, const char* expected) {
  float wanted[NET_OUTPUT_0_ELEMENTS], output[NET_OUTPUT_0_ELEMENTS];
  read_exactly("input", input, sizeof input);
  read_exactly(expected, wanted, sizeof wanted);
  OK(net_infer(context, input, output));
  for (int at = 0; at < NET_OUTPUT_0_ELEMENTS; ++at) {
    if (!(fabsf(output[at] - wanted[at]) <= 1e-5f)) return 0;
  }
  return 1;
}
#endif
