#include "ei/gemm/float_trait.h"

// The kernel library is also built whole, for any CPU.
#if defined(EI_HAS_HALF_ARITHMETIC)

#include "ei/gemm/fp16.h"

namespace EI_NAMESPACE {
namespace {

class Fp16Trait : public FloatSteps<FloatArithmetic<Half, Half>>, public FloatOutput<float> {
 public:
  static constexpr TileShape kTile = kFloatTile;
  static constexpr bool kFlushes = true;

  // This many products leave an error of about a thousandth. A network's short sums come first,
  // where every later layer amplifies their error, so they get more care.
  Fp16Trait(const Gemm& gemm, const Panel& panel)
      : FloatOutput(gemm, panel),
        bias_(bias_of(gemm, panel)),
        scales_(gemm.epilogue->scales + panel.first_channel),
        flush_interval_(gemm.total_depth() <= 128 ? 32 : 64) {}

  Index flush_interval() const { return flush_interval_; }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void start(HalfVec (&sums)[Rows][Vectors], Index row) {
    EI_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = HalfVec{};
    totals_ = bias_;
    totals_pitch_ = 0;
    prefetch_residuals<Plain, Rows, Vectors * kChannels>(row);
  }

  template <int Rows, int Vectors>
  EI_INLINE void flush(HalfVec (&sums)[Rows][Vectors], float* to) {
    constexpr int kWidth = Vectors * kChannels;
    const float* from[Rows];
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) from[r] = opaque(totals_ + r * totals_pitch_);
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const int at = v * kChannels;
      const VecPair scale = load_pair(scales_ + at);
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const VecPair total = add_widened(sums[r][v], scale, from[r] + at);
        store(to + r * kWidth + at, total.low);
        store(to + r * kWidth + at + kLanes, total.high);
        sums[r][v] = zero_if_finite(sums[r][v]);
      }
    }
    totals_ = to;
    totals_pitch_ = kWidth;
  }

  // A row at a time, since the widened tile would take every register twice.
  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void write(HalfVec (&sums)[Rows][Vectors], Index row, float* flushed) {
    constexpr int kWidth = Vectors * kChannels;
    EI_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      sums[i / Vectors][i % Vectors] = infinity_to_nan(sums[i / Vectors][i % Vectors]);
    }
    if (!Plain && rows_.channels != kWidth) {
      flush(sums, flushed);
      for (int r = 0; r < Rows; ++r) {
        write_spilled(epilogue_, OutputRows(rows_), row + r, 1, flushed + r * kWidth);
      }
      return;
    }
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      Vec values[1][2 * Vectors];
      const float* from = opaque(totals_ + r * totals_pitch_);
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const int at = v * kChannels;
        const VecPair total = add_widened(sums[r][v], load_pair(scales_ + at), from + at);
        values[0][2 * v] = total.low;
        values[0][2 * v + 1] = total.high;
      }
      writer_.write(values, rows_, row + r, kWidth, !Plain);
    }
  }

 private:
  static EI_INLINE VecPair add_widened(HalfVec sum, VecPair scale, const float* totals) {
    const VecPair total = load_pair(totals);
    return {fma(widen_low(sum), scale.low, total.low),
            fma(widen_high(sum), scale.high, total.high)};
  }

  const float *const bias_, *const scales_;
  const Index flush_interval_;
  // The tile's sums in fp32 so far. Until the first flush, every row's are the bias.
  const float* totals_ = nullptr;
  Index totals_pitch_ = 0;
};

}  // namespace

TileLoop fp16_tile_loop(const Gemm& gemm, const Panel& panel, int rows) {
  return tile_loop<Fp16Trait>(gemm, panel, rows);
}

void narrow_inputs(const Gemm& gemm, std::byte* packed, Index pitch) {
  constexpr int kMost = kLanesOf<Half>;
  pack_runs<float, Half, kMost>(gemm, packed, pitch, [](const float* from, Half* to, auto width) {
    const VecPair floats = width == kMost ? load_pair(from) : VecPair{load_first(from, width), {}};
    const HalfVec halves = narrow(floats.low, floats.high);
    std::memcpy(to, &halves, width * sizeof(Half));
  });
}

}  // namespace EI_NAMESPACE

#endif
