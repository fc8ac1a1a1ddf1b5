// Runs consecutive layers depth first, a few rows at a time, so that what passes between them is a
// small ring of rows that stays in the cache. The layers may be of any precision.
#pragma once

#include <array>

#include "ei/image.h"
#include "ei/window.h"

namespace EI_NAMESPACE {

// A kernel that has compute_rows(). Its images that are rings have no data of their own.
class ChainLink {
 public:
  ChainLink() = default;

  template <class Op>
  constexpr ChainLink(const Op& op)
      : output(op.output),
        window(op.window.y),
        scratch(scratch_bytes(op)),
        op_(&op),
        compute_(&compute<Op>) {}

  void operator()(const void* input, void* to, int image, Range rows, std::byte* own) const {
    compute_(op_, input, to, image, rows, own);
  }

  constexpr Index ring_bytes() const { return output.rows_held * output.row_pitch; }

  AnyOutput output;
  WindowAxis window;
  Index scratch = 0;

 private:
  template <class Op>
  static void compute(const void* erased, const void* input, void* to, int image, Range rows,
                      std::byte* scratch) {
    Op op = *static_cast<const Op*>(erased);
    if (input) op.input.data = static_cast<decltype(op.input.data)>(input);
    op.output.data = static_cast<decltype(op.output.data)>(to);
    compute_rows(op, image, rows, scratch);
  }

  const void* op_ = nullptr;
  void (*compute_)(const void*, const void*, void*, int, Range, std::byte*) = nullptr;
};

constexpr int kMostLinks = 4;

struct Chain {
  ChainLink links[kMostLinks];
  int count = 0;
  int step_rows = 1;  // Of the last link. A ring holds all the rows that one step reads from it.
  // Null unless the runner dumps the layers: where to copy each ring's rows, as a dense image.
  std::array<void*, kMostLinks - 1> traces = {};

  // In the scratch, the rings follow what the links themselves need.
  constexpr Index ring_offset(int link) const {
    Index offset = 0;
    for (int i = 0; i < count; ++i) offset = max(offset, round_up(links[i].scratch, kCacheLine));
    for (int i = 0; i < link; ++i) offset += links[i].ring_bytes();
    return offset;
  }
};

constexpr Index scratch_bytes(const Chain& op) { return op.ring_offset(op.count - 1); }

// Each thread takes a band of the last link's rows, and computes for itself the few earlier rows
// that it shares with the next band.
void run(const Workers& workers, const Chain& op);

}  // namespace EI_NAMESPACE
