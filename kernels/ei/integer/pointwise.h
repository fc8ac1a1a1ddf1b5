// 8-bit layers that work value by value. The output may be one of the inputs.
#pragma once

#include "ei/gemm/epilogue.h"

namespace EI_NAMESPACE {

template <class Void>
struct Rows {
  Void* data = nullptr;
  Index pitch = 0;
};

struct IntegerAdd {
  Index rows = 0, columns = 0;
  Rows<const void> left, right;
  Rows<void> output;
  Addition addition;
};

// output = round((left - its zero point) * (right - its zero point) * ratio). A gate, as in
// squeeze-and-excitation, has a pitch of 0.
struct IntegerMultiply {
  Index rows = 0, columns = 0;
  Rows<const void> left, right;
  Rows<void> output;
  Encoding left_encoding, right_encoding, output_encoding;
  const float* ratio = nullptr;  // The product of the inputs' scales, over the output's.
};

// output = table[input], as bytes: any function of one 8-bit value.
struct IntegerTable {
  Index rows = 0, columns = 0;
  Rows<const void> input;
  Rows<void> output;
  const Byte* table = nullptr;
};

void run(const Workers& workers, const IntegerAdd& op);
void run(const Workers& workers, const IntegerMultiply& op);
void run(const Workers& workers, const IntegerTable& op);

// An addition and a table, in place, as the end of an epilogue.
void finish_bytes(const Epilogue& epilogue, const OutputRows& rows);

}  // namespace EI_NAMESPACE
