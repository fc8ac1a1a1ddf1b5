// Average pooling of 8-bit images.
#pragma once

#include "ei/encoding.h"
#include "ei/image.h"
#include "ei/window.h"

namespace EI_NAMESPACE {

// output = round(sum of (input - its zero point) * (ratio / count))
struct IntegerAveragePool {
  Image<const Byte> input;
  Image<Byte> output;
  Window window;
  Encoding input_encoding, output_encoding;
  const float* ratio = nullptr;  // The input's scale over the output's.
  // If set, taps in the padding count too, as far as it reaches past the input.
  bool counts_padding = false;
  int pad_below = 0, pad_right = 0;
};

void compute_rows(const IntegerAveragePool& op, int image, Range rows, std::byte* scratch);
inline void run(const Workers& workers, const IntegerAveragePool& op) { run_by_rows(workers, op); }

}  // namespace EI_NAMESPACE
