#include "ei/integer/pointwise.h"

#include "ei/conv/image.h"

namespace EI_NAMESPACE {
namespace {

// Calls body(row, column, count) on the vectors that cover the op's output, with a count that is a
// constant unless the vector ends a row. make_body() is called once for each share of the work.
template <class Op, class MakeBody>
EI_INLINE void for_byte_vectors(const Workers& workers, const Op& op, const MakeBody& make_body) {
  const Index columns = op.columns, vectors = divide_up(columns, kVectorBytes);
  workers.for_ranges(op.rows * vectors, kLanes, [&](Range own, std::byte*) {
    const auto body = make_body();
    for (Index row = own.begin / vectors; row * vectors < own.end; ++row) {
      Index at = max(own.begin - row * vectors, 0) * kVectorBytes;
      const Index end = min((own.end - row * vectors) * kVectorBytes, columns);
      for (; at + kVectorBytes <= end; at += kVectorBytes) body(row, at, kVectorBytes);
      if (const int rest = (end - at) & (kVectorBytes - 1)) body(row, at, rest);
    }
  });
}

const Byte* row_of(const Rows<const void>& rows, Index row) {
  return static_cast<const Byte*>(rows.data) + row * rows.pitch;
}

Byte* row_of(const Rows<void>& rows, Index row) {
  return static_cast<Byte*>(rows.data) + row * rows.pitch;
}

// One side of an addition. A byte under the exponent of 2^23 is the float 2^23 + that byte.
class Term {
 public:
  Term(const Encoding& encoding, float ratio)
      : bits_(IntVec{} + (0x4b000000 | encoding.flip())),
        zero_(splat(8388608.0f + static_cast<float>(encoding.zero()))),
        ratio_(splat(ratio)) {}

  EI_INLINE Vec operator()(const Byte* from) const {
    return ((Vec)(widen(from) ^ bits_) - zero_) * ratio_;
  }

 private:
  IntVec bits_;
  Vec zero_, ratio_;
};

}  // namespace

void run(const Workers& workers, const IntegerAdd& op) {
  for_byte_vectors(workers, op, [&] {
    const Term left_term(op.left_encoding, op.ratios[0]);
    const Term right_term(op.right_encoding, op.ratios[1]);
    const Rounding rounding(op.output_encoding);
    return [=](Index row, Index at, int count) __attribute__((always_inline)) {
      const Byte *left = row_of(op.left, row) + at, *right = row_of(op.right, row) + at;
      Bytes padded[2];
      if (count != kVectorBytes) {
        padded[0] = load_first(left, count);
        padded[1] = load_first(right, count);
        left = reinterpret_cast<const Byte*>(padded);
        right = left + kVectorBytes;
      }
      Vec sums[4];
      EI_UNROLL
      for (int v = 0; v < 4; ++v) {
        sums[v] = left_term(left + v * kLanes) + right_term(right + v * kLanes);
      }
      rounding.store(row_of(op.output, row) + at, sums, count);
    };
  });
}

void run(const Workers& workers, const IntegerTable& op) {
  for_byte_vectors(workers, op, [&] {
    return [op, lookup = Lookup(op.table)](Index row, Index at, int count)
               __attribute__((always_inline)) {
                 const Bytes found = lookup(load_first(row_of(op.input, row) + at, count));
                 store_first(row_of(op.output, row) + at, found, count);
               };
  });
}

}  // namespace EI_NAMESPACE
