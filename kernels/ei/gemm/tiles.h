// The register-tile loop, written once over a microkernel's trait.
//
// A trait derives from the Steps of an instruction set, which have:
//   Operand, Weight, Sum    the types of an input, a stored weight and a vector of sums
//   kChannels               output channels in a Sum
//   kGroup, kDepthUnit      as in Packing
//   kDepthStep, step()      one turn of the inner loop; the next operands are at rows[r] + at
//   one()                   kGroup operands of each row, for what is left of a run
//   Pipeline<Rows, Vectors> if there is one and it is not void, what replaces step(): an object
//                           that loads a run's first operands, and each step's during the last
// and adds what belongs to a precision:
//   kTile                   the largest register tile
//   a constructor           from the Gemm and the Panel
//   start(), write()        a tile's first sums, and its way to the output
//   is_plain()              whether write() may leave out its rare cases
//   kFlushes                whether flush() must move the sums on after each flush_interval()
#pragma once

#include <utility>

#include "ei/gemm/gemm.h"

namespace EI_NAMESPACE {

// Fetches `Lines` cache lines in each step.
template <int Lines>
struct Prefetcher {
  std::uintptr_t address;
  const std::uintptr_t stride;

  // For a step that spreads them out. It counts down to 0, from Lines or more.
  template <int Part>
  EI_INLINE void part() {
    if constexpr (Part == 0) {
      address += stride;
    } else if constexpr (Part <= Lines) {
      fetch(Lines - Part);
    }
  }

  EI_INLINE void all() {
    EI_UNROLL
    for (int line = 0; line < Lines; ++line) fetch(line);
    address += stride;
  }

  EI_INLINE void fetch(int line) const {
    __builtin_prefetch(reinterpret_cast<const void*>(address + line * kCacheLine), 0, 2);
  }
};

template <class Trait, int Rows, int Vectors>
auto find_pipeline(int) -> typename Trait::template Pipeline<Rows, Vectors>*;
template <class Trait, int Rows, int Vectors>
void* find_pipeline(...);

// One step or more, until `weights` reaches `end`.
template <class Trait, int Rows, int Vectors, class Weight, int Lines>
EI_INLINE void multiply_steps(typename Trait::Sum (&sums)[Rows][Vectors],
                              const typename Trait::Operand* (&rows)[Rows], Index& at,
                              const Weight*& weights, const Weight* end,
                              Prefetcher<Lines>& prefetcher) {
  using Pipeline = std::remove_pointer_t<decltype(find_pipeline<Trait, Rows, Vectors>(0))>;
  constexpr int kWeights = Trait::kDepthStep * Vectors * Trait::kChannels;
  if constexpr (std::is_void_v<Pipeline>) {
    do {
      prefetcher.all();
      Trait::step(sums, rows, at, weights);
      weights += kWeights;
    } while (weights != end);
  } else {
    Pipeline pipeline(rows, weights);
    for (const Weight* const last = end - kWeights; weights != last; weights += kWeights) {
      pipeline.template step<false>(sums, rows, weights, prefetcher);
    }
    pipeline.template step<true>(sums, rows, weights, prefetcher);
    weights = end;
  }
}

// A plain loop has one run of whole steps, and whole vectors of outputs. What it leaves out is a
// third of the instructions where sums are short.
template <class Trait, int Rows, int Vectors, bool Plain>
EI_NOINLINE void multiply_tiles(const Gemm& gemm, Panel& panel, int first, int end) {
  using Operand = typename Trait::Operand;
  using Weight = typename Trait::Weight;
  constexpr int kStep = Trait::kDepthStep, kWidth = Vectors * Trait::kChannels;
  Prefetcher<prefetches_for(kStep * kWidth * sizeof(Weight))> prefetcher{panel.prefetch,
                                                                         panel.prefetch_step};
  const Index runs = Plain ? 1 : gemm.runs, input_offset = gemm.input_offset;
  const Index depth = gemm.depth,
              last_depth = round_up(gemm.run_depth(runs - 1), Trait::kDepthUnit);
  const auto* const first_weights = static_cast<const Weight*>(panel.weights);
  const void* const* tile_inputs = gemm.inputs + first * runs;
  Trait trait(gemm, panel);
  alignas(kCacheLine) float flushed[Trait::kFlushes ? Rows * kWidth : 1];

  for (Index row = first; row < end; row += Rows, tile_inputs += Rows * runs) {
    typename Trait::Sum sums[Rows][Vectors];
    trait.template start<Plain>(sums, row);
    const Weight* weights = first_weights;
    [[maybe_unused]] Index room = 0;
    if constexpr (Trait::kFlushes) room = trait.flush_interval();
    Index run = 0;
    do {
      const Operand* rows[Rows];
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) {
        rows[r] = static_cast<const Operand*>(tile_inputs[r * runs + run]) + input_offset;
      }
      Index left = ++run == runs ? last_depth : depth, at = 0;
      do {
        Index count = left;
        if constexpr (Trait::kFlushes) {
          if (room <= 0) {
            trait.flush(sums, flushed);
            room = trait.flush_interval();
          }
          count = min(left, room);
          room -= round_up(count, kStep);
        }
        left -= count;
        const Weight* const steps_end = weights + (count & -kStep) * kWidth;
        if (Plain || weights != steps_end) {
          multiply_steps<Trait>(sums, rows, at, weights, steps_end, prefetcher);
        }
        if constexpr (!Plain && Trait::kDepthUnit < kStep) {
          for (Index rest = count & (kStep - 1); rest > 0; rest -= Trait::kGroup) {
            Trait::one(sums, rows, at, weights);
            at += Trait::kGroup;
            weights += Trait::kGroup * kWidth;
          }
        }
      } while (left > 0);
    } while (run < runs);
    trait.template write<Plain>(sums, row, flushed);
  }
  panel.prefetch = prefetcher.address;
}

template <class Trait, int... Shape>
TileLoop find_tile_loop(int rows, int vectors, bool plain, std::integer_sequence<int, Shape...>) {
  constexpr int kVectors = Trait::kTile.vectors, kTallest = Trait::kTile.rows_for(1);
  // The table has a row for each height, and then one of plain loops, which are all full height.
  constexpr auto height = [](int shape) {
    return static_cast<int>(min(shape / kVectors + 1, Trait::kTile.rows_for(shape % kVectors + 1)));
  };
  static constexpr TileLoop kLoops[] = {
      multiply_tiles<Trait, height(Shape), Shape % kVectors + 1, Shape / kVectors == kTallest>...};
  plain = plain && rows == Trait::kTile.rows_for(vectors);
  return kLoops[(plain ? kTallest : rows - 1) * kVectors + vectors - 1];
}

// Microkernel::tile_loop for this trait.
template <class Trait>
TileLoop tile_loop(const Gemm& gemm, const Panel& panel, int rows) {
  const Index depth = round_up(gemm.total_depth(), Trait::kDepthUnit);
  const bool plain = gemm.runs == 1 && depth > 0 && depth % Trait::kDepthStep == 0 &&
                     panel.output.channels % Trait::kChannels == 0 && Trait::is_plain(gemm);
  constexpr int kShapes = (Trait::kTile.rows_for(1) + 1) * Trait::kTile.vectors;
  return find_tile_loop<Trait>(rows, panel.vectors, plain,
                               std::make_integer_sequence<int, kShapes>{});
}

// Microkernel::pack_inputs, where convert(from, to, width) turns `width` inputs into operands, for
// any power of two up to `Most`. Beyond the depth, a row keeps what it held.
template <class Input, class Operand, int Most, class Convert>
EI_INLINE void pack_runs(const Gemm& gemm, std::byte* packed, Index pitch, const Convert& convert) {
  const Index runs = gemm.runs, rows = gemm.output.pixels, offset = gemm.input_offset;
  for (Index run = 0; run < runs; ++run) {
    const Index count = gemm.run_depth(run);
    const void* const* inputs = gemm.inputs + run;
    std::byte* row = packed + run * gemm.depth * sizeof(Operand);
    with_width<Most>(count, [&](auto width) EI_INLINE_LAMBDA {
      const Index last = count - width;
      for (Index left = last < 0 ? 0 : rows; left > 0; --left, inputs += runs, row += pitch) {
        const Input* const from = static_cast<const Input*>(*inputs) + offset;
        auto* const to = reinterpret_cast<Operand*>(row);
        // The last vector overlaps its neighbour rather than being partial.
        convert(from + last, to + last, width);
        Index at = 0;
        for (; at + width < last; at += 2 * width) {
          convert(from + at, to + at, width);
          convert(from + at + width, to + at + width, width);
        }
        if (at < last) convert(from + at, to + at, width);
      }
    });
  }
}

}  // namespace EI_NAMESPACE
