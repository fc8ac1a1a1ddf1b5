#include "ei/integer/dynamic_quantize.h"

#include "ei/simd/integers.h"

namespace EI_NAMESPACE {
namespace {

constexpr int kMostParts = 16;
// Fewer values would not repay waking a thread.
constexpr Index kLeastShare = 16384;

// Calls body(row, columns) on a part of the tensor. A single row is cut between cache lines.
template <class Body>
EI_INLINE void for_runs(const DynamicQuantize& op, Index parts, Index part, const Body& body) {
  if (op.rows == 1) {
    const Range lines = share(divide_up(op.columns, kCacheLine), parts, part);
    return body(0, Range{lines.begin * kCacheLine, min(lines.end * kCacheLine, op.columns)});
  }
  const Range rows = share(op.rows, parts, part);
  for (Index row = rows.begin; row < rows.end; ++row) body(row, Range{0, op.columns});
}

struct Extremes {
  float least = 0, most = 0;
  bool has_nan = false;

  void add(const Extremes& other) {
    least = other.least < least ? other.least : least;
    most = other.most > most ? other.most : most;
    has_nan |= other.has_nan;
  }
};

Extremes find_extremes(const DynamicQuantize& op, Index parts, Index part) {
  constexpr int kChains = 4;
  Vec least[kChains] = {}, most[kChains] = {};
  IntVec nan{};
  for_runs(op, parts, part, [&](Index row, Range columns) EI_INLINE_LAMBDA {
    const auto add = [&](int chain, Vec values) EI_INLINE_LAMBDA {
      least[chain] = at_most(least[chain], values);
      most[chain] = at_least(most[chain], values);
      nan |= values != values;
    };
    const float* const from = op.input + row * op.input_pitch;
    Index at = columns.begin;
    for (; at + kChains * kLanes <= columns.end; at += kChains * kLanes) {
      EI_UNROLL
      for (int chain = 0; chain < kChains; ++chain) add(chain, load(from + at + chain * kLanes));
    }
    for (; at < columns.end; at += kLanes) {
      add(0, load_first(from + at, static_cast<int>(min(columns.end - at, kLanes))));
    }
  });
  const Vec low = at_most(at_most(least[0], least[1]), at_most(least[2], least[3]));
  const Vec high = at_least(at_least(most[0], most[1]), at_least(most[2], most[3]));
  Extremes found;
  for (int lane = 0; lane < kLanes; ++lane) found.add({low[lane], high[lane], nan[lane] != 0});
  return found;
}

// A division, since multiplying by the reciprocal would round some values the other way.
void quantise(const DynamicQuantize& op, const Encoding& encoding, Index parts, Index part) {
  const Rounding rounding(encoding);
  const Vec scale = splat(*op.scale);
  for_runs(op, parts, part, [&](Index row, Range columns) EI_INLINE_LAMBDA {
    const float* const from = op.input + row * op.input_pitch;
    Byte* const to = static_cast<Byte*>(op.output) + row * op.output_pitch;
    Index at = columns.begin;
    for (; at + kVectorBytes <= columns.end; at += kVectorBytes) {
      Vec steps[4];
      EI_UNROLL
      for (int v = 0; v < 4; ++v) steps[v] = load(from + at + v * kLanes) / scale;
      store_rounded<4>(rounding, to + at, steps, kVectorBytes);
    }
    for (; at < columns.end; at += kLanes) {
      const auto count = static_cast<int>(min(columns.end - at, kLanes));
      const Vec steps = load_first(from + at, count) / scale;
      store_rounded<1>(rounding, to + at, &steps, count);
    }
  });
}

}  // namespace

void run(const Workers& workers, const DynamicQuantize& op) {
  const Index parts =
      max(min(op.rows * op.columns / kLeastShare, min(workers.threads, kMostParts)), 1);
  Extremes found[kMostParts];
  workers.for_each(parts,
                   [&](Index part, std::byte*) { found[part] = find_extremes(op, parts, part); });
  Extremes& all = found[0];
  for (Index part = 1; part < parts; ++part) all.add(found[part]);

  const float step = all.most == all.least ? 1 : (all.most - all.least) / 255;
  *op.scale = all.has_nan ? __builtin_nanf("") : step;
  const float below = -all.least / *op.scale;
  // Adding kWhole rounds halves to the even neighbour.
  const float zero = below < 255 ? (below + kWhole) - kWhole : 255;
  const Byte levels[] = {static_cast<Byte>(zero), 0, 255};
  const Encoding encoding{op.is_signed, levels};
  *static_cast<Byte*>(op.zero_point) = encoding.zero() ^ encoding.flip();
  workers.for_each(parts, [&](Index part, std::byte*) { quantise(op, encoding, parts, part); });
}

}  // namespace EI_NAMESPACE
