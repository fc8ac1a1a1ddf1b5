#include "ei/integer/pointwise.h"

#include <array>

#include "ei/simd/integers.h"

namespace EI_NAMESPACE {
namespace {

// Calls body(at, count) on the pieces that cover `length` bytes from `at`. Without masks each count
// is a constant, since a call to memcpy would spill a table's registers.
template <int Width = kVectorBytes, class Body>
EI_INLINE void for_pieces(Index at, Index length, const Body& body) {
  for (; at + Width <= length; at += Width) body(at, Width);
  if (__builtin_expect(at == length, 1)) return;
  if constexpr (kMasksAreFree) {
    body(at, static_cast<int>(length - at));
  } else if constexpr (Width > 1) {
    for_pieces<(Width > 4 ? Width / 2 : 1)>(at, length, body);
  }
}

// load_bytes() for such a piece. By words, it need not pass through memory.
EI_INLINE Bytes load_piece(const Byte* from, int count) {
  if (kMasksAreFree || count == kVectorBytes) return load_bytes(from, count);
  using Words = VectorOf<std::uint64_t, kVectorBytes / 8>::Type;
  if (count == 1) return Bytes{*from};
  if (count == 4) return (Bytes)IntVec{load_as<std::int32_t>(from)};
  return (Bytes)Words{load_as<std::uint64_t>(from),
                      count > 8 ? load_as<std::uint64_t>(from + 8) : 0};
}

struct WeightedSum {
  Vec left_ratio, right_ratio;

  EI_INLINE void operator()(Vec (&left)[4], Vec (&right)[4]) const {
    EI_UNROLL
    for (int v = 0; v < 4; ++v) left[v] *= left_ratio, right[v] *= right_ratio;
    EI_UNROLL
    for (int v = 0; v < 4; ++v) left[v] += right[v];
  }
  float largest() const { return 255 * (left_ratio[0] + right_ratio[0]); }
};

struct ScaledProduct {
  Vec ratio;

  EI_INLINE void operator()(Vec (&left)[4], Vec (&right)[4]) const {
    EI_UNROLL
    for (int v = 0; v < 4; ++v) left[v] = left[v] * right[v] * ratio;
  }
  float largest() const { return 255 * 255 * ratio[0]; }
};

// Rounds a formula of two tensors' values, each less its zero point.
template <class Formula>
class Combiner {
 public:
  Combiner(const Encoding& left, const Encoding& right, const Encoding& output, Formula formula)
      : left_(left),
        right_(right),
        formula_(formula),
        rounding_(output),
        is_modest_(formula.largest() < kMostSteps) {}

  EI_INLINE void operator()(const Byte* lefts, const Byte* rights, Byte* to, Index length) const {
    for_pieces(0, length, [&](Index at, int count) EI_INLINE_LAMBDA {
      const Byte *left = lefts + at, *right = rights + at;
      Bytes padded[2];
      if (count != kVectorBytes) {
        padded[0] = load_piece(left, count);
        padded[1] = load_piece(right, count);
        left = reinterpret_cast<const Byte*>(padded);
        right = left + kVectorBytes;
      }
      Vec values[1][4], others[4];
      left_(left, values[0]);
      right_(right, others);
      formula_(values[0], others);
      if (__builtin_expect(!is_modest_, 0)) {
        EI_UNROLL
        for (Vec& value : values[0]) value = rounding_.limit(value);
      }
      rounding_.store(values, [=](int) { return to + at; }, count);
    });
  }

 private:
  Centring left_, right_;
  Formula formula_;
  Rounding rounding_;
  bool is_modest_;
};

EI_INLINE Combiner<WeightedSum> adder(const Addition& of) {
  return {of.left, of.right, of.output, {splat(of.ratios[0]), splat(of.ratios[1])}};
}

template <class Function>
EI_INLINE void map_bytes(const Function& function, const Byte* from, Byte* to, Index length) {
  for_pieces(0, length, [&](Index at, int count) EI_INLINE_LAMBDA {
    store_bytes(to + at, function(load_piece(from + at, count)), count);
  });
}

constexpr auto kIdentity = [] {
  std::array<Byte, 256> table{};
  for (int i = 0; i < 256; ++i) table[i] = static_cast<Byte>(i);
  return table;
}();

void trace(void* traced, Index channels, const OutputRows& rows) {
  auto* const to = static_cast<Byte*>(traced);
  for (Index pixel = 0; pixel < rows.pixels; ++pixel) {
    std::memcpy(to + (rows.first_pixel + pixel) * channels + rows.offset, rows.output<Byte>(pixel),
                rows.channels);
  }
}

EI_NOINLINE void look_up(const Byte* table, const OutputRows rows) {
  with_lookup(table, [&](const auto& lookup) EI_INLINE_LAMBDA {
    if (rows.channels % kVectorBytes != 0) {
      return rows.for_runs<Byte, false>(
          [&](Byte* values, const Byte*, Index length)
              EI_INLINE_LAMBDA { map_bytes(lookup, values, values, length); });
    }
    for (Index pixel = 0; pixel < rows.pixels; ++pixel) {
      Byte* values = rows.output<Byte>(pixel);
      const Byte* const end = values + rows.channels;
      do {
        store_as(values, lookup(load_as<Bytes>(values)));
      } while ((values += kVectorBytes) != end);
    }
  });
}

EI_NOINLINE void add_residual(const Addition& addition, const OutputRows& rows) {
  const auto add = adder(addition);
  rows.for_runs<Byte, true>([&](Byte* values, const Byte* residual, Index length)
                                EI_INLINE_LAMBDA { add(values, residual, values, length); });
}

// Calls body(row, column, length) on the parts of rows that make up one thread's `vectors`.
template <class Op, class Body>
EI_INLINE void for_parts_of_rows(const Op& op, Range vectors, const Body& body) {
  const Index per_row = divide_up(op.columns, kVectorBytes), columns = op.columns;
  const Index last = (vectors.end - 1) / per_row;
  const Index last_end = min((vectors.end - last * per_row) * kVectorBytes, columns);
  Index column = vectors.begin % per_row * kVectorBytes;
  for (Index row = vectors.begin / per_row; row <= last; ++row, column = 0) {
    body(row, column, (row == last ? last_end : columns) - column);
  }
}

template <class Void>
auto* byte_at(const Rows<Void>& rows, Index row, Index column) {
  using Bytes = std::conditional_t<std::is_const_v<Void>, const Byte, Byte>;
  return static_cast<Bytes*>(rows.data) + row * rows.pitch + column;
}

// This and the table's take a copy of the layer, which a store of bytes cannot change.
template <class Op, class Formula>
EI_INLINE void combine_rows(const Op op, Range vectors, const Combiner<Formula> combine) {
  for_parts_of_rows(op, vectors, [&](Index row, Index at, Index length) EI_INLINE_LAMBDA {
    combine(byte_at(op.left, row, at), byte_at(op.right, row, at), byte_at(op.output, row, at),
            length);
  });
}

EI_NOINLINE void compute_vectors(const IntegerAdd& op, Range vectors) {
  combine_rows(op, vectors, adder(op.addition));
}

EI_NOINLINE void compute_vectors(const IntegerMultiply& op, Range vectors) {
  const ScaledProduct product{splat(*op.ratio)};
  combine_rows(op, vectors,
               Combiner(op.left_encoding, op.right_encoding, op.output_encoding, product));
}

EI_NOINLINE void compute_vectors(const IntegerTable& shared, Range vectors) {
  const IntegerTable op = shared;
  const auto apply = [&](const auto& function) EI_INLINE_LAMBDA {
    for_parts_of_rows(op, vectors, [&](Index row, Index at, Index length) EI_INLINE_LAMBDA {
      map_bytes(function, byte_at(op.input, row, at), byte_at(op.output, row, at), length);
    });
  };
  // A Concat's widest part often has the scale of the whole, but only the weights can tell.
  if (std::memcmp(op.table, kIdentity.data(), kIdentity.size()) == 0) {
    return apply([](Bytes same) { return same; });
  }
  with_lookup(op.table, apply);
}

template <class Op>
void run_by_vectors(const Workers& workers, const Op& op) {
  workers.for_ranges(op.rows * divide_up(op.columns, kVectorBytes), kLanes,
                     [&](Range own, void*) { compute_vectors(op, own); });
}

}  // namespace

void run(const Workers& workers, const IntegerAdd& op) { run_by_vectors(workers, op); }
void run(const Workers& workers, const IntegerMultiply& op) { run_by_vectors(workers, op); }
void run(const Workers& workers, const IntegerTable& op) { run_by_vectors(workers, op); }

void finish_bytes(const Epilogue& epilogue, const OutputRows& rows) {
  if (epilogue.before_table) trace(epilogue.before_table, epilogue.traced_channels, rows);
  if (epilogue.table) look_up(epilogue.table, rows);
  if (epilogue.before_addition) trace(epilogue.before_addition, epilogue.traced_channels, rows);
  if (epilogue.residual_last) add_residual(epilogue.addition, rows);
}

}  // namespace EI_NAMESPACE
