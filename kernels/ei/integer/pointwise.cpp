#include "ei/integer/pointwise.h"

namespace EI_NAMESPACE {
namespace {

// Calls body(row, columns) on stretches that cover the op's output.
template <class Op, class Body>
EI_INLINE void for_rows(const Workers& workers, const Op& op, const Body& body) {
  const Index vectors = divide_up(op.columns, kVectorBytes);
  workers.for_ranges(op.rows * vectors, kLanes, [&](Range own, std::byte*) {
    for (Index row = own.begin / vectors; row * vectors < own.end; ++row) {
      const Index begin = (own.begin - row * vectors) * kVectorBytes;
      const Index end = (own.end - row * vectors) * kVectorBytes;
      body(row, Range{begin > 0 ? begin : 0, end < op.columns ? end : op.columns});
    }
  });
}

const Byte* row_of(const Rows<const void>& rows, Index row) {
  return static_cast<const Byte*>(rows.data) + row * rows.pitch;
}

Byte* row_of(const Rows<void>& rows, Index row) {
  return static_cast<Byte*>(rows.data) + row * rows.pitch;
}

// The bytes that end a row, padded to a vector.
struct Tail {
  Tail(const Byte* from, Index count) { std::memcpy(bytes, from, count); }

  Byte bytes[kVectorBytes] = {};
};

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
  for_rows(workers, op, [&](Index row, Range columns) {
    const Term left_term(op.left_encoding, op.ratios[0]);
    const Term right_term(op.right_encoding, op.ratios[1]);
    const Rounding rounding(op.output_encoding);
    const auto add = [&](const Byte* left, const Byte* right, Byte* to,
                         int count) __attribute__((always_inline)) {
      Vec sums[4];
      EI_UNROLL
      for (int v = 0; v < 4; ++v) {
        sums[v] = left_term(left + v * kLanes) + right_term(right + v * kLanes);
      }
      rounding.store(to, sums, count);
    };
    const Byte *left = row_of(op.left, row), *right = row_of(op.right, row);
    Byte* to = row_of(op.output, row);
    Index at = columns.begin;
    for (; at + kVectorBytes <= columns.end; at += kVectorBytes) {
      add(left + at, right + at, to + at, kVectorBytes);
    }
    if (const int rest = (columns.end - at) & (kVectorBytes - 1)) {
      add(Tail(left + at, rest).bytes, Tail(right + at, rest).bytes, to + at, rest);
    }
  });
}

void run(const Workers& workers, const IntegerTable& op) {
  const Lookup shared(op.table);
  for_rows(workers, op, [&](Index row, Range columns) {
    const Lookup lookup = shared;
    const Byte* from = row_of(op.input, row);
    Byte* to = row_of(op.output, row);
    Index at = columns.begin;
    for (; at + kVectorBytes <= columns.end; at += kVectorBytes) {
      store_as(to + at, lookup(load_as<Bytes>(from + at)));
    }
    if (const int rest = (columns.end - at) & (kVectorBytes - 1)) {
      const Bytes found = lookup(load_as<Bytes>(Tail(from + at, rest).bytes));
      std::memcpy(to + at, &found, rest);
    }
  });
}

}  // namespace EI_NAMESPACE
