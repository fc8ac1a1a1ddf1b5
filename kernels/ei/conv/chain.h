// Runs consecutive layers depth first, a few rows at a time, so that what passes between them is a
// small ring of rows that stays in the cache.
#pragma once

#include "ei/conv/image.h"

namespace EI_NAMESPACE {

// A kernel that has compute_rows(). Its images that are rings have no data of their own.
class Stage {
 public:
  Stage() = default;

  // The ring that `op` writes, unless it is the last, starts `ring_offset` bytes into the scratch.
  template <class Op>
  Stage(const Op& op, Index ring_offset)
      : output(op.output),
        slide(op.window.y),
        ring(ring_offset),
        op_(&op),
        compute_(&compute<Op>) {}

  void operator()(const float* input, float* to, int image, Range rows, std::byte* scratch) const {
    compute_(op_, input, to, image, rows, scratch);
  }

  OutputImage output;
  WindowAxis slide;
  Index ring = 0;

 private:
  template <class Op>
  static void compute(const void* erased, const float* input, float* to, int image, Range rows,
                      std::byte* scratch) {
    Op op = *static_cast<const Op*>(erased);
    if (input) op.input.data = input;
    op.output.data = to;
    compute_rows(op, image, rows, scratch);
  }

  const void* op_ = nullptr;
  void (*compute_)(const void*, const float*, float*, int, Range, std::byte*) = nullptr;
};

constexpr int kMostStages = 4;

struct Chain {
  Stage stages[kMostStages];
  int count = 0;
  int step_rows = 1;  // Of the last stage. A ring holds all the rows that one step reads from it.
};

// Scratch: what the stages ask for, then the rings. Each thread takes a band of the last stage's
// rows and computes for itself the few earlier rows that it shares with the next band.
void run(const Workers& workers, const Chain& op);

}  // namespace EI_NAMESPACE
