#include "ei/integer/pointwise.h"

#include "ei/simd/integers.h"

namespace EI_NAMESPACE {
namespace {

// Calls body(at, count) on the vectors that cover `length` bytes. The count is a constant in all
// but the last.
template <class Body>
EI_INLINE void for_byte_vectors(Index length, const Body& body) {
  Index at = 0;
  for (; at + kVectorBytes <= length; at += kVectorBytes) body(at, kVectorBytes);
  if (const int rest = length & (kVectorBytes - 1)) body(at, rest);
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

class Adder {
 public:
  explicit Adder(const Addition& addition)
      : left_(addition.left, addition.ratios[0]),
        right_(addition.right, addition.ratios[1]),
        rounding_(addition.output) {}

  EI_INLINE void operator()(const Byte* lefts, const Byte* rights, Byte* to, Index length) const {
    for_byte_vectors(length, [&](Index at, int count) EI_INLINE_LAMBDA {
      const Byte *left = lefts + at, *right = rights + at;
      Bytes padded[2];
      if (count != kVectorBytes) {
        padded[0] = load_bytes(left, count);
        padded[1] = load_bytes(right, count);
        left = reinterpret_cast<const Byte*>(padded);
        right = left + kVectorBytes;
      }
      Vec sums[4];
      EI_UNROLL
      for (int v = 0; v < 4; ++v) sums[v] = left_(left + v * kLanes) + right_(right + v * kLanes);
      rounding_.store(to + at, sums, count);
    });
  }

 private:
  Term left_, right_;
  Rounding rounding_;
};

EI_INLINE void look_up(const Lookup& lookup, const Byte* from, Byte* to, Index length) {
  for_byte_vectors(length, [&](Index at, int count) EI_INLINE_LAMBDA {
    store_bytes(to + at, lookup(load_bytes(from + at, count)), count);
  });
}

// Calls body(row, column, length) on the parts of rows that make up one thread's `vectors`.
template <class Op, class Body>
EI_INLINE void for_parts_of_rows(const Op op, Range vectors, const Body& body) {
  const Index per_row = divide_up(op.columns, kVectorBytes);
  for (Index row = vectors.begin / per_row; row * per_row < vectors.end; ++row) {
    const Index column = max(vectors.begin - row * per_row, 0) * kVectorBytes;
    body(row, column, min((vectors.end - row * per_row) * kVectorBytes, op.columns) - column);
  }
}

template <class Void>
auto* byte_at(const Rows<Void>& rows, Index row, Index column) {
  using Bytes = std::conditional_t<std::is_const_v<Void>, const Byte, Byte>;
  return static_cast<Bytes*>(rows.data) + row * rows.pitch + column;
}

}  // namespace

void run(const Workers& workers, const IntegerAdd& op) {
  workers.for_ranges(op.rows * divide_up(op.columns, kVectorBytes), kLanes, [&](Range own, void*) {
    const Adder add(op.addition);
    for_parts_of_rows(op, own, [&](Index row, Index at, Index length) EI_INLINE_LAMBDA {
      add(byte_at(op.left, row, at), byte_at(op.right, row, at), byte_at(op.output, row, at),
          length);
    });
  });
}

void run(const Workers& workers, const IntegerTable& op) {
  workers.for_ranges(op.rows * divide_up(op.columns, kVectorBytes), kLanes, [&](Range own, void*) {
    const Lookup lookup(op.table);
    for_parts_of_rows(op, own, [&](Index row, Index at, Index length) EI_INLINE_LAMBDA {
      look_up(lookup, byte_at(op.input, row, at), byte_at(op.output, row, at), length);
    });
  });
}

void add_residual(const Addition& addition, const OutputRows& rows) {
  const Adder add(addition);
  rows.for_runs<Byte, true>([&](Byte* values, const Byte* residual, Index length)
                                EI_INLINE_LAMBDA { add(values, residual, values, length); });
}

void look_up(const Byte* table, const OutputRows& rows) {
  const Lookup lookup(table);
  rows.for_runs<Byte, false>([&](Byte* values, const Byte*, Index length)
                                 EI_INLINE_LAMBDA { look_up(lookup, values, values, length); });
}

}  // namespace EI_NAMESPACE
