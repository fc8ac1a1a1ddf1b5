#include "ei/gemm/fp16_widened.h"

#include "ei/gemm/float_trait.h"

namespace EI_NAMESPACE {

TileLoop fp16_widened_tile_loop(const Gemm& gemm, const Panel& panel, int rows) {
  return tile_loop<Fp32Trait<Half>>(gemm, panel, rows);
}

}  // namespace EI_NAMESPACE
