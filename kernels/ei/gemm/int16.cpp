#include "ei/gemm/int16.h"

#include "ei/gemm/tiles.h"

namespace EI_NAMESPACE {
namespace {

class Int16Trait : public Int16Steps {
 public:
  static constexpr TileShape kTile = kInt16Tile;
  static constexpr bool kFlushes = false;

  Int16Trait(const Gemm&, const Panel& panel) : rows_(panel.output) {}

  static bool is_plain(const Gemm&) { return true; }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void start(IntVec (&sums)[Rows][Vectors], Index) const {
    EI_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = IntVec{};
  }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void write(IntVec (&sums)[Rows][Vectors], Index row, float*) const {
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      std::int32_t* to = rows_.output<std::int32_t>(row + r);
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) store_as(to + v * kLanes, sums[r][v]);
    }
  }

 private:
  const OutputRows rows_;
};

}  // namespace

TileLoop int16_tile_loop(const Gemm& gemm, const Panel& panel, int rows) {
  return tile_loop<Int16Trait>(gemm, panel, rows);
}

}  // namespace EI_NAMESPACE
