// Pooling of 8-bit images.
#pragma once

#include "ei/integer/image.h"

namespace EI_NAMESPACE {

// Each window must hold some input.
struct IntegerMaxPool {
  InputBytes input;
  OutputBytes output;
  Window window;
  bool is_signed = false;
};

// output = round(sum of (input - its zero point) * (ratio / count))
struct IntegerAveragePool {
  InputBytes input;
  OutputBytes output;
  Window window;
  Encoding input_encoding, output_encoding;
  const float* ratio = nullptr;  // The input's scale over the output's.
  // If set, taps in the padding count too, as far as it reaches past the input.
  bool counts_padding = false;
  int pad_below = 0, pad_right = 0;
};

void run(const Workers& workers, const IntegerMaxPool& op);
void run(const Workers& workers, const IntegerAveragePool& op);

}  // namespace EI_NAMESPACE
