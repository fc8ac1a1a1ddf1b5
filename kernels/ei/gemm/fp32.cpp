#include "ei/gemm/fp32.h"

#include "ei/gemm/float_trait.h"

namespace EI_NAMESPACE {

TileLoop fp32_tile_loop(const Gemm& gemm, const Panel& panel, int rows) {
  return tile_loop<Fp32Trait<float>>(gemm, panel, rows);
}

}  // namespace EI_NAMESPACE
