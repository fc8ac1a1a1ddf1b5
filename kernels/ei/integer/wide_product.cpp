#include "ei/integer/wide_product.h"

#include <utility>

namespace EI_NAMESPACE {
namespace {

constexpr int kTileRows = 6;

// add_step() takes kWideDepthUnit values of each row, from rows[r] + at.
#if defined(EI_ISA_NEON)
template <int Lane, int Rows, int Vectors>
EI_INLINE void add_lanes(IntVec (&sums)[Rows][Vectors], const int16x8_t (&inputs)[Rows],
                         const std::int16_t* weights) {
  EI_UNROLL
  for (int v = 0; v < Vectors; v += 2) {
    const std::int16_t* from = weights + (Lane * Vectors + v) * kLanes;
    const int16x8_t both =
        v + 1 < Vectors ? vld1q_s16(from) : vcombine_s16(vld1_s16(from), vdup_n_s16(0));
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      __asm__ volatile("smlal %0.4s, %1.4h, %2.h[%3]"
                       : "+w"(sums[r][v])
                       : "w"(both), "x"(inputs[r]), "i"(Lane));
    }
    if (v + 1 == Vectors) break;
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      __asm__ volatile("smlal2 %0.4s, %1.8h, %2.h[%3]"
                       : "+w"(sums[r][(v + 1) % Vectors])
                       : "w"(both), "x"(inputs[r]), "i"(Lane));
    }
  }
  if constexpr (Lane < 7) add_lanes<Lane + 1>(sums, inputs, weights);
}

template <int Rows, int Vectors>
EI_INLINE void add_step(IntVec (&sums)[Rows][Vectors], const std::int16_t* (&rows)[Rows], Index at,
                        const std::int16_t* weights) {
  int16x8_t inputs[Rows];
  EI_UNROLL
  for (int r = 0; r < Rows; ++r) inputs[r] = vld1q_s16(rows[r] + at);
  add_lanes<0>(sums, inputs, weights);
}
#else
template <int Rows, int Vectors>
EI_INLINE void add_step(IntVec (&sums)[Rows][Vectors], const std::int16_t* (&rows)[Rows], Index at,
                        const std::int16_t* weights) {
  IntVec weight[Vectors];
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) weight[v] = load_as<IntVec>(weights + v * 2 * kLanes);
  EI_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const IntVec pair = IntVec{} + load_as<std::int32_t>(rows[r] + at);
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) add_pair_products(sums[r][v], pair, weight[v]);
  }
}
#endif

// An address, not a pointer: it may run past the last weight.
struct Prefetch {
  std::uintptr_t address, step;
};

// Rows `first` to `end`, a multiple of Rows apart, of one matrix.
template <int Rows, int Vectors>
EI_NOINLINE void multiply_wide_tiles(const WideProducts& products, Index matrix, int first, int end,
                                     Prefetch& next) {
  constexpr int kStep = kWideDepthUnit * Vectors * kLanes;
  constexpr int kLines = divide_up(kStep, kCacheLine);
  const Index depth = products.depth, output_pitch = products.matrices * kWideTileVectors;
  Prefetch prefetch = next;
  for (Index row = first; row < end; row += Rows) {
    IntVec sums[Rows][Vectors];
    const std::int16_t* rows[Rows];
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      rows[r] = products.inputs + matrix * products.matrix_pitch + (row + r) * products.row_pitch;
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = IntVec{};
    }
    const std::int16_t* weights = products.weights + matrix * depth * Vectors * kLanes;
    Index at = 0;
    do {
      EI_UNROLL
      for (int line = 0; line < kLines; ++line) {
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch.address + line * kCacheLine), 0,
                           2);
      }
      prefetch.address += prefetch.step;
      add_step(sums, rows, at, weights);
      weights += kStep;
      at += kWideDepthUnit;
    } while (at != depth);
    IntVec* to = products.outputs + row * output_pitch + matrix * kWideTileVectors;
    EI_UNROLL
    for (int r = 0; r < Rows; ++r, to += output_pitch) {
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) to[v] = sums[r][v];
    }
  }
  next = prefetch;
}

template <int... Shape>
auto tile_kernel(int rows, int vectors, std::integer_sequence<int, Shape...>) {
  static constexpr decltype(&multiply_wide_tiles<1, 1>) kKernels[] = {
      multiply_wide_tiles<Shape / kWideTileVectors + 1, Shape % kWideTileVectors + 1>...};
  return kKernels[(rows - 1) * kWideTileVectors + vectors - 1];
}

}  // namespace

void multiply(const WideProducts& products) {
  const std::make_integer_sequence<int, kTileRows * kWideTileVectors> shapes;
  const int tiles = (products.rows + kTileRows - 1) / kTileRows;
  const int height = products.rows / tiles, in_taller = products.rows % tiles * (height + 1);
  const Index turn_bytes = 2 * kWideDepthUnit * products.vectors * kLanes;
  const Index matrix_bytes = products.depth / kWideDepthUnit * turn_bytes;
  const Index ahead =
      matrix_bytes > products.prefetch_bytes ? matrix_bytes : products.prefetch_bytes;
  const Index step = products.prefetch_bytes ? divide_up(turn_bytes, tiles < 2 ? 2 : tiles) : 0;
  for (Index matrix = 0; matrix < products.matrices; ++matrix) {
    Prefetch next{
        reinterpret_cast<std::uintptr_t>(products.weights) + matrix * matrix_bytes + ahead,
        static_cast<std::uintptr_t>(step)};
    if (in_taller > 0) {
      tile_kernel(height + 1, products.vectors, shapes)(products, matrix, 0, in_taller, next);
    }
    tile_kernel(height, products.vectors, shapes)(products, matrix, in_taller, products.rows, next);
  }
}

}  // namespace EI_NAMESPACE
