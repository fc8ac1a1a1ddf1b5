#include "ei/ops/reduce.h"

#include "ei/ops/fold.h"
#include "ei/ops/math.h"

namespace EI_NAMESPACE {
namespace {

struct NegatedMaxFold : MaxFold {
  Vec map(Vec value, int) const { return -value; }
};

struct MagnitudeFold : SumFold {
  Vec map(Vec value, int) const { return value < Vec{} ? -value : value; }
};

struct ExponentialFold : SumFold {
  ColumnBlock peak;
  Vec map(Vec value, int part) const { return exp(value - peak.part[part]); }
};

struct ProductFold {
  static constexpr float identity = 1;
  Vec map(Vec value, int) const { return value; }
  template <class T>
  static T merge(T a, T b) {
    return a * b;
  }
};

// The results for `count` neighbouring columns. A lone contiguous line's fills the whole block.
template <class Fold, class T>
EI_NOINLINE ColumnBlock fold_terms(const Fold& fold, const ReduceToFloats<T>& op, const T* from,
                                   int count) {
  const Index lines = op.length > 0 ? op.reduced.count() : 0;
  if (op.width == 1 && op.step == 1) {
    Vec total = splat(Fold::identity);
    for (Index line = 0; line < lines; ++line) {
      total = Fold::merge(total, fold_vectors(fold, from + op.reduced.at(line)[0], op.length));
    }
    return splat_block(fold_lanes<Fold>(total));
  }
  ColumnBlock total = splat_block(Fold::identity);
  for (Index line = 0; line < lines; ++line) {
    const T* const first = from + op.reduced.at(line)[0];
    // A constant count takes the tests for a partial block out of the loop.
    if (count == kBlockWidth) {
      fold_columns(fold, first, op.length, op.step, kBlockWidth, total);
    } else {
      fold_columns(fold, first, op.length, op.step, count, total);
    }
  }
  return total;
}

void reduce_block(const Reduce& op, const float* from, float* to, int count) {
  const auto finish = [&](const auto& fold, const auto& last_step) {
    const ColumnBlock total = fold_terms(fold, op, from, count);
    for (int at = 0; at < count; at += kLanes) {
      const int lanes = static_cast<int>(min(kLanes, count - at));
      store_first(to + at, last_step(total.part[at / kLanes], at / kLanes), lanes);
    }
  };
  const auto as_is = [](Vec total, int) { return total; };
  switch (op.kind) {
    case Reduction::sum:
      return finish(SumFold{}, as_is);
    case Reduction::mean:
      return finish(SumFold{}, [&](Vec sum, int) { return sum / static_cast<float>(op.terms()); });
    case Reduction::max:
      return finish(MaxFold{}, as_is);
    case Reduction::min:
      return finish(NegatedMaxFold{}, [](Vec largest, int) { return -largest; });
    case Reduction::product:
      return finish(ProductFold{}, as_is);
    case Reduction::sum_square:
      return finish(SquaredDistanceFold{}, as_is);
    case Reduction::l1:
      return finish(MagnitudeFold{}, as_is);
    case Reduction::l2:
      return finish(SquaredDistanceFold{}, [](Vec sum, int) { return sqrt(sum); });
    case Reduction::log_sum:
      return finish(SumFold{}, [](Vec sum, int) { return log(sum); });
    case Reduction::log_sum_exp: {
      ExponentialFold fold{{}, fold_terms(MaxFold{}, op, from, count)};
      // Subtracting an infinite peak from itself would give NaN.
      for (Vec& peak : fold.peak.part) peak = peak - peak == Vec{} ? peak : Vec{};
      return finish(fold, [&](Vec sum, int part) { return log(sum) + fold.peak.part[part]; });
    }
  }
}

}  // namespace

void run(const Workers& workers, const Reduce& op) {
  const auto block = [&](Offsets<2> at, int count, std::byte*) {
    reduce_block(op, op.input + at[0], op.output + at[1], count);
  };
  for_each_piece(workers, op.kept, op.width, kBlockWidth, op.terms(), block);
}

#if defined(EI_HAS_HALF_ARITHMETIC)
void run(const Workers& workers, const MeanOfHalves& op) {
  const auto block = [&](Offsets<2> at, int count, std::byte*) {
    ColumnBlock total = fold_terms(SumFold{}, op, op.input + at[0], count);
    for (Vec& part : total.part) part /= static_cast<float>(op.terms());
    store_block(op.output + at[1], total, count);
  };
  for_each_piece(workers, op.kept, op.width, kBlockWidth, op.terms(), block);
}
#endif

}  // namespace EI_NAMESPACE
