#include "ei/gemm/int8.h"

#include "ei/gemm/tiles.h"

namespace EI_NAMESPACE {
namespace {

std::int32_t sum_of_operands(const Gemm& gemm, Index pixel) {
  IntSum sums;
  sums.start(IntVec{});
  std::int32_t total = 0;
  for (Index run = 0; run < gemm.runs; ++run) {
    const Operand* from =
        static_cast<const Operand*>(gemm.inputs[pixel * gemm.runs + run]) + gemm.input_offset;
    const Index count = gemm.run_depth(run);
    Index at = 0;
    for (; at + kLanes * kGroup <= count; at += kLanes * kGroup) {
      sums.add(load_as<IntVec>(from + at), IntVec{} + kOnes);
    }
    for (; at < count; ++at) total += from[at];
  }
  for (int lane = 0; lane < kLanes; ++lane) total += sums.total()[lane];
  return total;
}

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
      writer.write(scaling.real(*sums++, operand_sums, channel), rows, pixel, channel);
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
        scaling_(*gemm.epilogue, panel.first_channel),
        writer_(*gemm.epilogue),
        from_registers_(is_plain(gemm) && (kMasksAreFree || rows_.channels % kLanes == 0)) {}

  static bool is_plain(const Gemm& gemm) {
    return gemm.epilogue->writes_bytes() && !gemm.epilogue->has_weight_zeros();
  }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void start(IntSum (&sums)[Rows][Vectors], Index row) const {
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const IntVec bias = scaling_.bias(v * kLanes);
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) sums[r][v].start(bias);
    }
    if constexpr (kTile.vectors * kLanes >= kCacheLine) {
      // A panel writes one line of each pixel, a pattern that hardware does not foresee.
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) __builtin_prefetch(rows_.output<Byte>(row + r), 1);
    }
  }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void write(IntSum (&sums)[Rows][Vectors], Index row, float*) const {
    if (!Plain && __builtin_expect(!from_registers_, 0)) {
      IntVec totals[Rows * Vectors];
      EI_UNROLL
      for (int i = 0; i < Rows * Vectors; ++i) totals[i] = sums[i / Vectors][i % Vectors].total();
      return write_any(gemm_, panel_, row, Rows, totals);
    }
    Vec values[Rows][Vectors];
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Scaling::Vector real = scaling_.at(v * kLanes);
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) values[r][v] = real(sums[r][v].total());
    }
    const int channels = !Plain && kMasksAreFree ? rows_.channels : Vectors * kLanes;
    writer_.write(values, rows_, row, channels, false);
  }

 private:
  const Gemm& gemm_;
  const Panel& panel_;
  const OutputRows rows_;
  const Scaling scaling_;
  const Writer<Byte> writer_;
  const bool from_registers_;
};

}  // namespace

TileLoop int8_tile_loop(const Gemm& gemm, const Panel& panel, int rows) {
  return gemm.epilogue->has_lowest_weight()
             ? tile_loop<Int8Trait<Int8Steps<true>>>(gemm, panel, rows)
             : tile_loop<Int8Trait<Int8Steps<false>>>(gemm, panel, rows);
}

void pack_bytes(const Gemm& gemm, std::byte* packed, Index pitch) {
  const Byte flip = operand_flip(gemm.input_is_signed);
  const auto convert = [flip](const Byte* from, Operand* to, auto width) {
    using Narrow = typename VectorOf<Byte, decltype(width)::value>::Type;
    using Wide = typename VectorOf<Operand, decltype(width)::value>::Type;
    store_as(to, __builtin_convertvector(load_as<Narrow>(from) ^ flip, Wide));
  };
  pack_runs<Byte, Operand, kLanesOf<Operand>>(gemm, packed, pitch, convert);
}

}  // namespace EI_NAMESPACE
