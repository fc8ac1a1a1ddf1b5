#include "ei/gemm/int8.h"

#include "ei/gemm/tiles.h"

namespace EI_NAMESPACE {
namespace {

// The way out for weights with zero points, outputs of floats and partial vectors; compiled once.
EI_NOINLINE void write_any(const Gemm& gemm, const Panel& panel, Index first, int pixels,
                           const IntVec* sums) {
  const Epilogue& epilogue = *gemm.epilogue;
  const Scaling scaling(epilogue, panel.first_channel);
  const AnyWriter writer(epilogue);
  const OutputRows rows = panel.output;
  for (Index pixel = first; pixel < first + pixels; ++pixel) {
    const IntVec operand_sums =
        IntVec{} + (epilogue.has_weight_zeros() ? sum_of_operands(gemm, pixel) : 0);
    for (int channel = 0; channel < rows.channels; channel += kLanes) {
      writer.write(scaling.real(lowered(*sums++), operand_sums, channel), rows, pixel, channel);
    }
  }
}

template <class Steps>
class Int8Trait : public Steps {
 public:
  static constexpr TileShape kTile = kInt8Tile;
  static constexpr bool kFlushes = false;

  Int8Trait(const Gemm& gemm, const Panel& panel)
      : gemm_(gemm),
        panel_(panel),
        rows_(panel.output),
        bias_(Scaling(*gemm.epilogue, panel.first_channel).raised_bias(0)),
        scales_(gemm.epilogue->scales + panel.first_channel),
        offsets_(Requantiser<1>::offsets_of(*gemm.epilogue, panel.first_channel)),
        rounding_(rounding_of(*gemm.epilogue)),
        from_registers_(is_plain(gemm) && (kMasksAreFree || rows_.channels % kLanes == 0)) {}

  static bool is_plain(const Gemm& gemm) {
    return gemm.epilogue->writes_bytes() && !gemm.epilogue->has_weight_zeros();
  }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void start(IntSum (&sums)[Rows][Vectors], Index row) const {
    start_sums(sums, bias_);
    if constexpr (kTile.vectors * kLanes >= kCacheLine) {
      // A panel writes one line of each pixel, a pattern that hardware does not foresee.
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) __builtin_prefetch(rows_.output<Byte>(row + r), 1);
    }
  }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void write(IntSum (&sums)[Rows][Vectors], Index row, float*) const {
    IntVec totals[Rows][Vectors];
    EI_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      totals[i / Vectors][i % Vectors] = sums[i / Vectors][i % Vectors].total();
    }
    if (!Plain && __builtin_expect(!from_registers_, 0)) {
      IntVec spilled[Rows * Vectors];
      EI_UNROLL
      for (int i = 0; i < Rows * Vectors; ++i) spilled[i] = totals[i / Vectors][i % Vectors];
      return write_any(gemm_, panel_, row, Rows, spilled);
    }
    const int channels = !Plain && kMasksAreFree ? rows_.channels : Vectors * kLanes;
    const auto place = [&](int r) EI_INLINE_LAMBDA { return rows_.output<Byte>(row + r); };
    Requantiser<Vectors>(scales_, offsets_).write(totals, rounding_, place, channels);
  }

 private:
  const Gemm& gemm_;
  const Panel& panel_;
  const OutputRows rows_;
  const std::int32_t* const bias_;
  const float *const scales_, *const offsets_;
  const Rounding rounding_;
  const bool from_registers_;
};

}  // namespace

TileLoop int8_tile_loop(const Gemm& gemm, const Panel& panel, int rows) {
  return gemm.epilogue->has_lowest_weight()
             ? tile_loop<Int8Trait<Int8Steps<true>>>(gemm, panel, rows)
             : tile_loop<Int8Trait<Int8Steps<false>>>(gemm, panel, rows);
}

}  // namespace EI_NAMESPACE
