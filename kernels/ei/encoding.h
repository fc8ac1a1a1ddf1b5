// How 8-bit tensors hold real values. The numbers are weights, since retraining moves them.
//
// The kernels think of every tensor as unsigned: a signed one has its top bit flipped on the way in
// and out, which adds 128 to its values and to its zero point alike.
#pragma once

#include "ei/simd/base.h"

namespace EI_NAMESPACE {

struct Encoding {
  bool is_signed = false;
  // As unsigned values: the zero point, and the least and the greatest that may be written.
  const Byte* levels = nullptr;

  Byte flip() const { return is_signed ? 0x80 : 0; }
  Byte zero() const { return levels[0]; }
  Byte low() const { return levels[1]; }
  Byte high() const { return levels[2]; }
};

// output = round((left - its zero point) * ratios[0] + (right - its zero point) * ratios[1])
struct Addition {
  Encoding left, right, output;
  const float* ratios = nullptr;  // Each input's scale over the output's.
};

}  // namespace EI_NAMESPACE
