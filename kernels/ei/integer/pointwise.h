// 8-bit layers that work value by value. The output may be one of the inputs.
#pragma once

#include "ei/integer/simd.h"

namespace EI_NAMESPACE {

template <class Void>
struct Rows {
  Void* data = nullptr;
  Index pitch = 0;
};

// output = round((left - its zero point) * ratios[0] + (right - its zero point) * ratios[1])
struct IntegerAdd {
  Index rows = 0, columns = 0;
  Rows<const void> left, right;
  Rows<void> output;
  Encoding left_encoding, right_encoding, output_encoding;
  const float* ratios = nullptr;  // Each input's scale over the output's.
};

// output = table[input], as bytes: any function of one 8-bit value.
struct IntegerTable {
  Index rows = 0, columns = 0;
  Rows<const void> input;
  Rows<void> output;
  const Byte* table = nullptr;
};

void run(const Workers& workers, const IntegerAdd& op);
void run(const Workers& workers, const IntegerTable& op);

}  // namespace EI_NAMESPACE
