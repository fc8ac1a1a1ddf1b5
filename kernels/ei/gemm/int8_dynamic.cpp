#include "ei/gemm/int8_dynamic.h"

#include "ei/gemm/float_output.h"
#include "ei/gemm/tiles.h"

namespace EI_NAMESPACE {
namespace {

template <class Steps>
class DynamicTrait : public Steps, public FloatOutput<float> {
 public:
  static constexpr TileShape kTile = kInt8Tile;
  static constexpr bool kFlushes = false;

  DynamicTrait(const Gemm& gemm, const Panel& panel)
      : FloatOutput(gemm, panel),
        row_sums_(gemm.row_sums),
        weight_zeros_(epilogue_.weight_zeros + panel.first_channel),
        offsets_(epilogue_.offsets + panel.first_channel),
        is_scaled_(epilogue_.input_scale != nullptr) {
    const auto* totals = static_cast<const std::int32_t*>(epilogue_.bias) + panel.first_channel;
    const Byte stored = *static_cast<const Byte*>(epilogue_.input_zero);
    const int zero = static_cast<Operand>(stored ^ operand_flip(gemm.input_is_signed));
    const float scale = is_scaled_ ? *epilogue_.input_scale : 1;
    for (int at = 0; at < panel.vectors * kLanes; at += kLanes) {
      store_as(starts_ + at, load_as<IntVec>(totals + at) * -zero);
      store(scales_ + at, load(epilogue_.scales + panel.first_channel + at) * scale);
    }
  }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void start(IntSum (&sums)[Rows][Vectors], Index row) const {
    start_sums(sums, starts_);
    prefetch_residuals<Plain, Rows, Vectors * kLanes>(row);
  }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void write(IntSum (&sums)[Rows][Vectors], Index row, float*) const {
    Vec values[Rows][Vectors];
    const auto each = [&](const auto& change) EI_INLINE_LAMBDA {
      EI_UNROLL
      for (int i = 0; i < Rows * Vectors; ++i) {
        const int r = i % Rows, v = i / Rows;
        values[r][v] = change(r, v);
      }
    };
    // Until they are scaled, these are only the bits of integers.
    each([&](int r, int v) EI_INLINE_LAMBDA { return (Vec)sums[r][v].total(); });
    if (row_sums_) {
      each([&](int r, int v) EI_INLINE_LAMBDA {
        const IntVec excess = load_as<IntVec>(weight_zeros_ + v * kLanes) * row_sums_[row + r];
        return (Vec)((WrappingVec)values[r][v] - (WrappingVec)excess);
      });
    }
    if (is_scaled_) {
      each([&](int r, int v) EI_INLINE_LAMBDA {
        const Vec sum = to_float((IntVec)values[r][v]);
        return sum * load(scales_ + v * kLanes) + load(offsets_ + v * kLanes);
      });
    }
    write_values<Plain>(values, row);
  }

 private:
  alignas(kVectorBytes) std::int32_t starts_[kTile.vectors * kLanes];
  alignas(kVectorBytes) float scales_[kTile.vectors * kLanes];
  const std::int32_t *const row_sums_, *const weight_zeros_;
  const float* const offsets_;
  const bool is_scaled_;
};

}  // namespace

TileLoop int8_dynamic_tile_loop(const Gemm& gemm, const Panel& panel, int rows) {
  return gemm.epilogue->has_lowest_weight()
             ? tile_loop<DynamicTrait<Int8Steps<true>>>(gemm, panel, rows)
             : tile_loop<DynamicTrait<Int8Steps<false>>>(gemm, panel, rows);
}

}  // namespace EI_NAMESPACE
