// Visits an index space that several strided operands share, a block of its last two axes at a
// time.
#pragma once

#include <array>

#include "ei/runtime/workers.h"

namespace EI_NAMESPACE {

constexpr int kMaxAxes = 12;
constexpr int kMaxOperands = 9;

using AxisLengths = std::array<Index, kMaxAxes>;

struct Walk {
  int rank;  // At least 2.
  const Index* shape;
  int operands;
  const Index* strides;  // `rank` for each operand, in elements.
  Index block_rows, block_columns;
};

struct WalkBlock {
  Index rows, columns;
  Index offsets[kMaxOperands];  // Of each operand's first element.
};

using WalkTask = void (*)(const void* closure, const WalkBlock& block);

// Few enough to share a small tensor among threads, and enough to repay finding the block.
constexpr Index kWalkBlockElements = 4096;

// Blocks of whole rows, or of parts of one long row.
Walk walk_by_rows(int rank, const Index* shape, int operands, const Index* strides);

void for_each_block(const Workers& workers, const Walk& walk, WalkTask task, const void* closure);

}  // namespace EI_NAMESPACE
