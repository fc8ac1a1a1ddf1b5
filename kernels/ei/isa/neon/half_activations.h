// Activations in half precision, within an ulp and 7e-4 of the true value. Include
// ei/simd/simd.h.
//
// Division and reciprocal estimates of halves take a vector pipe for four to nine cycles. A table
// lookup takes half a cycle, so the smooth activations are made of quadratic pieces instead.
#pragma once

#include "ei/isa/neon/halves.h"

namespace EI_NAMESPACE {

// For f(x) = x * P(x), where P(-x) = 1 - P(x). Then f(x) = max(x, 0) - |x| * P(-|x|), whose second
// term is small and so is rounded little.
//
// Piece k is where |x| * scale rounds to k. It has the bits of three halves, for 1, |x| and x * x,
// that approximate -P(-|x|) there. The last piece reaches to infinity, and is zero.
struct Tail {
  float scale;
  std::uint16_t coefficients[3][16];
};

constexpr Tail kSiluTail{1.375f,
                         {{0xb800, 0xb80b, 0xb81a, 0xb78f, 0xb619, 0xb462, 0xb1d8, 0xaf63, 0xac7f,
                           0xa957, 0xa633, 0xa31c, 0x9ffe, 0x9c7f, 0x98e4, 0x0000},
                          {0x3404, 0x3468, 0x34a7, 0x33f3, 0x31a9, 0x2f20, 0x2c2f, 0x28b5, 0x2527,
                           0x2190, 0x1de7, 0x1a3e, 0x1681, 0x12d2, 0x0eef, 0x0000},
                          {0xa119, 0xa8fe, 0xaa07, 0xa899, 0xa59a, 0xa210, 0x9e32, 0x9a28, 0x9607,
                           0x91e5, 0x8db3, 0x898c, 0x8559, 0x829c, 0x813d, 0x0000}}};
constexpr Tail kGeluTail{3.5f,
                         {{0xb800, 0xb803, 0xb812, 0xb827, 0xb826, 0xb7da, 0xb6e8, 0xb58e, 0xb40d,
                           0xb15b, 0xae6c, 0xaafa, 0xa6ed, 0xa22e, 0x9d12, 0x0000},
                          {0x3664, 0x36a1, 0x372f, 0x37a7, 0x37a7, 0x36f9, 0x35c5, 0x3453, 0x31d4,
                           0x2f22, 0x2beb, 0x27ff, 0x2366, 0x1e2d, 0x18c2, 0x0000},
                          {0xa274, 0xab11, 0xae31, 0xaf8b, 0xaf93, 0xae89, 0xad01, 0xaaea, 0xa845,
                           0xa4d0, 0xa0ed, 0x9c9d, 0x97f1, 0x9232, 0x8c7a, 0x0000}}};
constexpr Tail kGeluTanhTail{3.5f,
                             {{0xb800, 0xb803, 0xb813, 0xb827, 0xb825, 0xb7de, 0xb6ea, 0xb592,
                               0xb414, 0xb16a, 0xae7d, 0xaae5, 0xa67e, 0xa162, 0x9bb6, 0x0000},
                              {0x3664, 0x36a1, 0x3734, 0x37a8, 0x37a2, 0x36fc, 0x35c6, 0x3455,
                               0x31e1, 0x2f3d, 0x2c06, 0x27f4, 0x22fc, 0x1d6d, 0x174d, 0x0000},
                              {0xa27c, 0xab1d, 0xae40, 0xaf92, 0xaf8a, 0xae8b, 0xad01, 0xaaea,
                               0xa850, 0xa4e6, 0xa108, 0x9c9d, 0x978b, 0x917c, 0x8aed, 0x0000}}};

// An infinity gives NaN.
class GatedActivation {
 public:
  explicit GatedActivation(const Tail& tail) : scale_(splat_as<HalfVec>(tail.scale)) {
    for (int i = 0; i < 3; ++i) {
      // The low bytes, then the high ones.
      tables_[i] = vld2q_u8(reinterpret_cast<const std::uint8_t*>(tail.coefficients[i]));
    }
  }

  EI_INLINE HalfVec operator()(HalfVec x) const {
    const HalfVec size = vabsq_f16(x);
    // From 1024 up, halves are whole numbers, which their lowest bits spell.
    const HalfVec shifted = fma(size, scale_, splat_as<HalfVec>(1024));
    const auto piece = (uint8x16_t)at_most(shifted, splat_as<HalfVec>(1024 + 15));
    const uint8x16_t bytes = vtrn1q_u8(piece, piece) | (uint8x16_t)vdupq_n_u16(16 << 8);
    const auto coefficient = [&](int i) { return (HalfVec)vqtbl2q_u8(tables_[i], bytes); };
    const HalfVec tail = fma(fma(coefficient(2), size, coefficient(1)), size, coefficient(0));
    return fma(tail, size, at_least(x, HalfVec{}));
  }

 private:
  HalfVec scale_;
  uint8x16x2_t tables_[3];
};

}  // namespace EI_NAMESPACE
