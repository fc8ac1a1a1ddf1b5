#include "ei/gemm/int8.h"

#include "ei/gemm/tiles.h"

namespace EI_NAMESPACE {
namespace {

// The way out for weights with zero points, and all else that write_real() is for; compiled once.
EI_NOINLINE void write_any(const Gemm& gemm, const Panel& panel, Index first, int pixels,
                           const IntVec* sums) {
  const Epilogue& epilogue = *gemm.epilogue;
  const Scaling scaling(epilogue, panel.first_channel);
  const Index vectors = panel.vectors, count = pixels * vectors;
  Vec values[kInt8Tile.rows_for(1) * kInt8Tile.vectors];
  if (epilogue.has_weight_zeros()) {
    for (Index pixel = 0, i = 0; pixel < pixels; ++pixel) {
      const IntVec operand_sums = IntVec{} + sum_of_operands(gemm, first + pixel);
      for (Index v = 0; v < vectors; ++v, ++i) {
        values[i] = scaling.real(lowered(sums[i]), operand_sums, v * kLanes);
      }
    }
  } else {
    for (Index v = 0; v < vectors; ++v) {
      const Scaling::Vector real = scaling.at(v * kLanes);
      for (Index i = v; i < count; i += vectors) values[i] = real(lowered(sums[i]));
    }
  }
  write_real(epilogue, panel.output, first, pixels, values);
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
        offsets_(gemm.epilogue->offsets + panel.first_channel),
        extra_steps_(gemm.epilogue->extra_steps()),
        rounding_(rounding_of(*gemm.epilogue)),
        from_registers_(is_plain(gemm) && (kMasksAreFree || rows_.channels % kLanes == 0)) {}

  static bool is_plain(const Gemm& gemm) {
    return gemm.epilogue->rounds_sums() && !gemm.epilogue->has_weight_zeros();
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
    Requantiser<Vectors>(scales_, offsets_, extra_steps_).write(totals, rounding_, place, channels);
  }

 private:
  const Gemm& gemm_;
  const Panel& panel_;
  const OutputRows rows_;
  const std::int32_t* const bias_;
  const float *const scales_, *const offsets_;
  const Byte extra_steps_;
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
