#include "ei/ops/walk.h"

namespace EI_NAMESPACE {

Walk walk_by_rows(int rank, const Index* shape, int operands, const Index* strides) {
  const Index columns = shape[rank - 1] > 0 ? min(shape[rank - 1], kWalkBlockElements) : 1;
  return {rank, shape, operands, strides, kWalkBlockElements / columns, columns};
}

void for_each_block(const Workers& workers, const Walk& walk, WalkTask task, const void* closure) {
  const int rank = walk.rank;
  Index steps[kMaxAxes], counts[kMaxAxes];
  Index blocks = 1, elements = 1;
  for (int axis = 0; axis < rank; ++axis) {
    steps[axis] = axis == rank - 1 ? walk.block_columns : axis == rank - 2 ? walk.block_rows : 1;
    counts[axis] = divide_up(walk.shape[axis], steps[axis]);
    blocks *= counts[axis];
    elements *= walk.shape[axis];
  }
  if (blocks == 0) return;
  workers.for_ranges(blocks, divide_up(elements, blocks), [&](Range range, std::byte*) {
    Index index[kMaxAxes] = {};
    Index before = range.begin;
    for (int axis = rank - 1; before > 0; before /= counts[axis--]) {
      index[axis] = before % counts[axis] * steps[axis];
    }
    for (Index left = range.size(); left > 0; --left) {
      WalkBlock block;
      block.rows = min(walk.block_rows, walk.shape[rank - 2] - index[rank - 2]);
      block.columns = min(walk.block_columns, walk.shape[rank - 1] - index[rank - 1]);
      for (int operand = 0; operand < walk.operands; ++operand) {
        const Index* strides = walk.strides + operand * rank;
        Index offset = 0;
        for (int axis = 0; axis < rank; ++axis) offset += index[axis] * strides[axis];
        block.offsets[operand] = offset;
      }
      task(closure, block);
      for (int axis = rank - 1; axis >= 0; --axis) {
        if ((index[axis] += steps[axis]) < walk.shape[axis]) break;
        index[axis] = 0;
      }
    }
  });
}

}  // namespace EI_NAMESPACE
