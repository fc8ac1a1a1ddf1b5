#include "ei/gemm/float_trait.h"

// The kernel library is also built whole, for any CPU.
#if defined(EI_HAS_HALF_ARITHMETIC)

#include "ei/gemm/fp16_fast.h"

namespace EI_NAMESPACE {
namespace {

// The error of a sum grows with its length and with the size of its partial sums. So a long one is
// cut into equal parts of at most this many products, and the parts are added up in turn. That
// keeps about 54 dB, for one addition where totals in fp32 would take six instructions.
constexpr Index kMostProducts = 128;

// Beyond kMostProducts parts, the parts grow instead.
Index part_length(Index depth) {
  const Index parts = min(divide_up(depth, kMostProducts), kMostProducts);
  return round_up(divide_up(depth, parts), kLanesOf<Half>);
}

// The bias is kept out of the partial sums, since it is often far larger than they are. The short,
// pointwise sums before a clip start from it: they lose little, and adding it is a tenth of their
// work.
bool starts_from_bias(const Gemm& gemm) {
  return gemm.runs == 1 && gemm.depth <= 96 && gemm.epilogue->clamps();
}

template <bool IsLong>
class Fp16FastTrait : public FloatSteps<FloatArithmetic<Half, Half>>, public FloatOutput<Half> {
 public:
  static constexpr TileShape kTile = kFp16Fast.tile;
  static constexpr bool kFlushes = IsLong;

  Fp16FastTrait(const Gemm& gemm, const Panel& panel)
      : FloatOutput(gemm, panel),
        bias_(bias_of(gemm, panel)),
        first_(!IsLong && starts_from_bias(gemm) ? bias_ : kZeros),
        flush_interval_(IsLong ? part_length(gemm.total_depth()) : 0) {}

  Index flush_interval() const { return flush_interval_; }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void start(HalfVec (&sums)[Rows][Vectors], Index row) {
    fill(sums, IsLong ? kZeros : first_);
    totals_ = bias_;
    totals_pitch_ = 0;
    prefetch_residuals<Plain, Rows, Vectors * kChannels>(row);
  }

  template <int Rows, int Vectors>
  EI_INLINE void flush(HalfVec (&sums)[Rows][Vectors], float* memory) {
    auto* const totals = opaque(reinterpret_cast<Half*>(memory));
    // A row at a time, or Clang loads all the totals first and spills sums.
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      add_totals(sums[r], r);
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) store(totals + (r * Vectors + v) * kChannels, sums[r][v]);
    }
    fill(sums, kZeros);
    totals_ = totals;
    totals_pitch_ = Vectors * kChannels;
  }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void write(HalfVec (&sums)[Rows][Vectors], Index row, float*) const {
    if (IsLong || first_ == kZeros) {
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) add_totals(sums[r], r);
    }
    write_values<Plain>(sums, row);
  }

 private:
  // Loads leave the vector pipes to the last tile's epilogue, which copies would not.
  template <int Rows, int Vectors>
  static EI_INLINE void fill(HalfVec (&sums)[Rows][Vectors], const Half* from) {
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      from = reloaded(from);
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = load(from + v * kChannels);
    }
  }

  template <int Vectors>
  EI_INLINE void add_totals(HalfVec (&sums)[Vectors], int row) const {
    const Half* from = IsLong ? opaque(totals_ + row * totals_pitch_) : bias_;
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] += load(from + v * kChannels);
  }

  const Half *const bias_, *const first_;
  const Index flush_interval_;
  // The sum of the tile's earlier parts. Until the first flush, every row's is the bias.
  const Half* totals_ = nullptr;
  Index totals_pitch_ = 0;
};

}  // namespace

TileLoop fp16_fast_tile_loop(const Gemm& gemm, const Panel& panel, int rows) {
  return gemm.total_depth() > kMostProducts ? tile_loop<Fp16FastTrait<true>>(gemm, panel, rows)
                                            : tile_loop<Fp16FastTrait<false>>(gemm, panel, rows);
}

}  // namespace EI_NAMESPACE

#endif
