#include "ei/gemm/byte_inputs.h"

#include "ei/gemm/tiles.h"
#include "ei/simd/integers.h"

namespace EI_NAMESPACE {

void pack_bytes(const Gemm& gemm, std::byte* packed, Index pitch) {
  const Byte flip = operand_flip(gemm.input_is_signed);
  const auto convert = [flip](const Byte* from, Operand* to, auto width) {
    using Narrow = typename VectorOf<Byte, decltype(width)::value>::Type;
    using Wide = typename VectorOf<Operand, decltype(width)::value>::Type;
    store_as(to, __builtin_convertvector(load_as<Narrow>(from) ^ flip, Wide));
  };
  pack_runs<Byte, Operand, kLanesOf<Operand>>(gemm, packed, pitch, convert);
}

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

}  // namespace EI_NAMESPACE
