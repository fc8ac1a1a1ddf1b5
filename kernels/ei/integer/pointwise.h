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

// output = table[input], as bytes: any function of one 8-bit value.
struct IntegerTable {
  Index rows = 0, columns = 0;
  Rows<const void> input;
  Rows<void> output;
  const Byte* table = nullptr;
};

void run(const Workers& workers, const IntegerAdd& op);
void run(const Workers& workers, const IntegerTable& op);

// The same two, in place, as the end of an epilogue.
void finish_bytes(const Epilogue& epilogue, const OutputRows& rows);

}  // namespace EI_NAMESPACE
