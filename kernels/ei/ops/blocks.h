// Visits Axes, of rank two or more, a block of the last two at a time.
#pragma once

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

constexpr int kMaxOperands = 9;

// Few enough to share a small tensor among threads, and enough to repay finding the block.
constexpr Index kBlockElements = 4096;

struct BlockShape {
  Index rows, columns;
};

struct Block : BlockShape {
  Index offsets[kMaxOperands];  // Of each operand's first element.
};

using BlockTask = void (*)(const void* closure, const Block& block);

// Whole rows, or parts of one long row.
BlockShape block_of_rows(Index row_length);

// For the first `operands` of those that `axes` has room for.
void for_each_block(const Workers& workers, const Axes<kMaxOperands>& axes, int operands,
                    BlockShape shape, BlockTask task, const void* closure);

}  // namespace EI_NAMESPACE
