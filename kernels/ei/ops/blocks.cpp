#include "ei/ops/blocks.h"

namespace EI_NAMESPACE {

BlockShape block_of_rows(Index row_length) {
  const Index columns = row_length > 0 ? min(row_length, kBlockElements) : 1;
  return {kBlockElements / columns, columns};
}

void for_each_block(const Workers& workers, const Axes<kMaxOperands>& axes, int operands,
                    BlockShape shape, BlockTask task, const void* closure) {
  const int rank = axes.rank;
  Index steps[kMaxAxes], counts[kMaxAxes];
  Index blocks = 1, elements = 1;
  for (int axis = 0; axis < rank; ++axis) {
    steps[axis] = axis == rank - 1 ? shape.columns : axis == rank - 2 ? shape.rows : 1;
    counts[axis] = divide_up(axes.length[axis], steps[axis]);
    blocks *= counts[axis];
    elements *= axes.length[axis];
  }
  if (blocks == 0) return;
  workers.for_ranges(blocks, divide_up(elements, blocks), [&](Range range, std::byte*) {
    Index index[kMaxAxes] = {};
    Index before = range.begin;
    for (int axis = rank - 1; before > 0; before /= counts[axis--]) {
      index[axis] = before % counts[axis] * steps[axis];
    }
    for (Index left = range.size(); left > 0; --left) {
      Block block;
      block.rows = min(shape.rows, axes.length[rank - 2] - index[rank - 2]);
      block.columns = min(shape.columns, axes.length[rank - 1] - index[rank - 1]);
      for (int operand = 0; operand < operands; ++operand) {
        const PerAxis& strides = axes.strides[operand];
        Index offset = 0;
        for (int axis = 0; axis < rank; ++axis) offset += index[axis] * strides[axis];
        block.offsets[operand] = offset;
      }
      task(closure, block);
      for (int axis = rank - 1; axis >= 0; --axis) {
        if ((index[axis] += steps[axis]) < axes.length[axis]) break;
        index[axis] = 0;
      }
    }
  });
}

}  // namespace EI_NAMESPACE
