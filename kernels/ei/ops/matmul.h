// Batched matrix products whose right side is not known at build time.
#pragma once

#include "ei/ops/axes.h"

namespace EI_NAMESPACE {

// A matrix with any strides, to be packed for the microkernel.
struct RightMatrix {
  const float* data = nullptr;
  Index depth = 0, columns = 0;
  Index depth_step = 0, column_step = 0;
};

// The rows of the left side and of the output are contiguous.
struct MatMul {
  const float* left = nullptr;
  RightMatrix right;
  float* output = nullptr;
  Axes<3> batch;  // Left, right, output.
  Index rows = 0, left_step = 0, output_step = 0;
  // This many columns are packed at a time: whole vectors.
  Index block_columns = 0;
};

// One packed block.
inline Index scratch_bytes(const MatMul& op) {
  return Index{sizeof(float)} * op.right.depth *
         min(op.block_columns, round_up(op.right.columns, kLanes));
}

void run(const Workers& workers, const MatMul& op);

// Writes `columns` of the matrix at `offset` as the panels of the fp32 microkernel, at its full
// width: one set of panels for each part of a long sum.
void pack_columns(const RightMatrix& matrix, Index offset, Range columns, float* panels);

// output = left * panels, or output += that, given a pointer to each row of floats.
void multiply_rows(const void* const* left, Index rows, Index depth, const float* panels,
                   Index columns, void* const* output, bool adds = false);

}  // namespace EI_NAMESPACE
