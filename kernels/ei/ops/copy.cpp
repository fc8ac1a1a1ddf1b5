#include "ei/ops/copy.h"

#include "ei/simd/simd.h"

#if defined(__clang__)
#define EI_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define EI_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, decltype(a){__VA_ARGS__})
#endif

namespace EI_NAMESPACE {
namespace {

// The bits of any four-byte type.
using Word = std::uint32_t __attribute__((may_alias));
using Quad = std::uint32_t __attribute__((vector_size(16)));
using Sixteen = std::uint8_t __attribute__((vector_size(16)));

// One block: strides between rows and between columns, in elements.
struct Plane {
  const void* source;
  void* target;
  Index rows, columns;
  Index source_row, source_column, target_row, target_column;
};

EI_INLINE Quad load_quad(const Word* from) {
  Quad value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

EI_INLINE void store_quad(Word* to, Quad value) { std::memcpy(to, &value, sizeof value); }
EI_INLINE Quad zip_low(Quad a, Quad b) { return EI_SHUFFLE(a, b, 0, 4, 1, 5); }
EI_INLINE Quad zip_high(Quad a, Quad b) { return EI_SHUFFLE(a, b, 2, 6, 3, 7); }

EI_INLINE Sixteen zip_low(Sixteen a, Sixteen b) {
  return EI_SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

EI_INLINE Sixteen zip_high(Sixteen a, Sixteen b) {
  return EI_SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
}

template <int kBytes>
void copy_elements(const Plane plane) {
  for (Index row = 0; row < plane.rows; ++row) {
    const char* from = static_cast<const char*>(plane.source) + row * plane.source_row * kBytes;
    char* to = static_cast<char*>(plane.target) + row * plane.target_row * kBytes;
    for (Index column = 0; column < plane.columns; ++column) {
      std::memcpy(to + column * plane.target_column * kBytes,
                  from + column * plane.source_column * kBytes, kBytes);
    }
  }
}

// Rows of kStep bytes or more. The last step overlaps the one before it, so no remainder is left.
template <Index kStep>
void copy_rows(const Plane plane, int element_bytes) {
  const Index bytes = plane.columns * element_bytes;
  for (Index row = 0; row < plane.rows; ++row) {
    const char* from =
        static_cast<const char*>(plane.source) + row * plane.source_row * element_bytes;
    char* to = static_cast<char*>(plane.target) + row * plane.target_row * element_bytes;
    for (Index at = 0; at + kStep < bytes; at += kStep) std::memcpy(to + at, from + at, kStep);
    std::memcpy(to + bytes - kStep, from + bytes - kStep, kStep);
  }
}

// Contiguous rows of four or more words, from every kStride-th word of the source.
template <int kStride>
void gather_rows(const Plane plane) {
  for (Index row = 0; row < plane.rows; ++row) {
    const Word* from = static_cast<const Word*>(plane.source) + row * plane.source_row;
    Word* to = static_cast<Word*>(plane.target) + row * plane.target_row;
    const auto move = [&](Index column) {
      const Word* first = from + column * kStride;
      if constexpr (kStride == 0) store_quad(to + column, Quad{} + *first);
      if constexpr (kStride == 1) store_quad(to + column, load_quad(first));
      // The second load ends on the last word that is wanted, never past it.
      if constexpr (kStride == 2) {
        store_quad(to + column, EI_SHUFFLE(load_quad(first), load_quad(first + 3), 0, 2, 5, 7));
      }
    };
    for (Index column = 0; column + 4 < plane.columns; column += 4) move(column);
    move(plane.columns - 4);
  }
}

// Half of a channel shuffle: gather_rows<2> at the full width, for rows of a vector or more.
void gather_alternate_words(const Plane plane) {
  for (Index row = 0; row < plane.rows; ++row) {
    const Word* from = static_cast<const Word*>(plane.source) + row * plane.source_row;
    Word* to = static_cast<Word*>(plane.target) + row * plane.target_row;
    const auto move = [&](Index column) __attribute__((always_inline)) {
      IntVec low, high, picked{};
      std::memcpy(&low, from + 2 * column, sizeof low);
      std::memcpy(&high, from + 2 * column + kLanes - 1, sizeof high);
#if defined(__clang__)
      EI_UNROLL
      for (int lane = 0; lane < kLanes / 2; ++lane) {
        picked[lane] = low[2 * lane];
        picked[lane + kLanes / 2] = high[2 * lane + 1];
      }
#else
      EI_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) picked[lane] = 2 * lane + (lane >= kLanes / 2);
      picked = __builtin_shuffle(low, high, picked);
#endif
      std::memcpy(to + column, &picked, sizeof picked);
    };
    for (Index column = 0; column + kLanes < plane.columns; column += kLanes) move(column);
    move(plane.columns - kLanes);
  }
}

// A transposition of four or more rows by kColumns, or by more if that is 4. Edge tiles overlap.
template <int kColumns>
void transpose(const Plane plane) {
  const bool packed = plane.target_row == kColumns;
  for (Index top = 0; top < plane.rows; top += 4) {
    const Index row = top + 4 <= plane.rows ? top : plane.rows - 4;
    const Word* from = static_cast<const Word*>(plane.source) + row;
    Word* to = static_cast<Word*>(plane.target) + row * plane.target_row;
    const auto tile = [&](Index column) __attribute__((always_inline)) {
      Quad in[4] = {};
      EI_UNROLL
      for (int i = 0; i < kColumns; ++i)
        in[i] = load_quad(from + (column + i) * plane.source_column);
      if (kColumns == 2 && packed) {
        store_quad(to, zip_low(in[0], in[1]));
        store_quad(to + 4, zip_high(in[0], in[1]));
        return;
      }
      const Quad a = zip_low(in[0], in[2]), b = zip_low(in[1], in[3]);
      const Quad c = zip_high(in[0], in[2]), d = zip_high(in[1], in[3]);
      const Quad out[4] = {zip_low(a, b), zip_high(a, b), zip_low(c, d), zip_high(c, d)};
      EI_UNROLL
      for (int i = 0; i < 4; ++i) {
        Word* line = to + i * plane.target_row + column;
        // In packed rows the next store replaces the word too many.
        if (kColumns == 4 || (packed && i < 3)) {
          store_quad(line, out[i]);
        } else {
          EI_UNROLL
          for (int j = 0; j < kColumns; ++j) line[j] = out[i][j];
        }
      }
    };
    if constexpr (kColumns == 4) {
      for (Index column = 0; column + 4 < plane.columns; column += 4) tile(column);
    }
    tile(plane.columns - kColumns);
  }
}

// gather_rows<2> for bytes, in rows of more than 16.
void gather_alternate_bytes(const Plane plane) {
  constexpr Index kWidth = 16;
  using Pairs = std::uint16_t __attribute__((vector_size(2 * kWidth)));
  using Picked = std::uint8_t __attribute__((vector_size(kWidth)));
  for (Index row = 0; row < plane.rows; ++row) {
    const char* from = static_cast<const char*>(plane.source) + row * plane.source_row;
    char* to = static_cast<char*>(plane.target) + row * plane.target_row;
    const auto move = [&](Index column, int early) __attribute__((always_inline)) {
      Pairs pairs;
      std::memcpy(&pairs, from + 2 * column - early, sizeof pairs);
      const Picked picked = __builtin_convertvector(pairs >> (8 * early), Picked);
      std::memcpy(to + column, &picked, sizeof picked);
    };
    for (Index column = 0; column + kWidth < plane.columns; column += kWidth) move(column, 0);
    // The last load starts a byte early, so that it ends on the last one that is wanted.
    move(plane.columns - kWidth, 1);
  }
}

// Three planes of bytes to pixels, as a quantised picture needs: 16 or more rows of three.
void interleave_bytes(const Plane plane) {
  const auto* from = static_cast<const std::uint8_t*>(plane.source);
  const auto move = [&](const std::uint8_t* __restrict red, const std::uint8_t* __restrict green,
                        const std::uint8_t* __restrict blue, std::uint8_t* __restrict to) {
    // The fixed count lets the compiler do this with vector shuffles.
    for (int i = 0; i < 16; ++i) {
      to[3 * i] = red[i];
      to[3 * i + 1] = green[i];
      to[3 * i + 2] = blue[i];
    }
  };
  for (Index top = 0; top < plane.rows; top += 16) {
    const Index row = top + 16 <= plane.rows ? top : plane.rows - 16;
    move(from + row, from + row + plane.source_column, from + row + 2 * plane.source_column,
         static_cast<std::uint8_t*>(plane.target) + 3 * row);
  }
}

// A transposition of 16 or more rows and columns of bytes. Edge tiles overlap.
void transpose_bytes(const Plane plane) {
  for (Index top = 0; top < plane.rows; top += 16) {
    const Index row = top + 16 <= plane.rows ? top : plane.rows - 16;
    const char* from = static_cast<const char*>(plane.source) + row;
    char* to = static_cast<char*>(plane.target) + row * plane.target_row;
    for (Index left = 0; left < plane.columns; left += 16) {
      const Index column = left + 16 <= plane.columns ? left : plane.columns - 16;
      Sixteen lines[16], zipped[16];
      EI_UNROLL
      for (int i = 0; i < 16; ++i) {
        std::memcpy(&lines[i], from + (column + i) * plane.source_column, 16);
      }
      // Each round turns the eight bits of a byte's place by one.
      EI_UNROLL
      for (int round = 0; round < 4; ++round) {
        EI_UNROLL
        for (int i = 0; i < 8; ++i) {
          zipped[2 * i] = zip_low(lines[i], lines[i + 8]);
          zipped[2 * i + 1] = zip_high(lines[i], lines[i + 8]);
        }
        EI_UNROLL
        for (int i = 0; i < 16; ++i) lines[i] = zipped[i];
      }
      EI_UNROLL
      for (int i = 0; i < 16; ++i) std::memcpy(to + i * plane.target_row + column, &lines[i], 16);
    }
  }
}

void copy_plane(const Plane& plane, int element_bytes) {
  const Index columns = plane.columns;
  if (plane.target_column == 1) {
    if (plane.source_column == 1 && columns * element_bytes >= Index{sizeof(Vec)}) {
      return copy_rows<sizeof(Vec)>(plane, element_bytes);
    }
    if (element_bytes == 4 && columns >= 4) {
      if (plane.source_column == 0) return gather_rows<0>(plane);
      if (plane.source_column == 1) return gather_rows<1>(plane);
      if (plane.source_column == 2 && columns >= kLanes) return gather_alternate_words(plane);
      if (plane.source_column == 2) return gather_rows<2>(plane);
    }
    if (element_bytes == 4 && plane.source_row == 1 && plane.rows >= 4) {
      if (columns >= 4) return transpose<4>(plane);
      if (columns == 3) return transpose<3>(plane);
      if (columns == 2) return transpose<2>(plane);
    }
    if (element_bytes == 1 && plane.source_column == 2 && columns > 16) {
      return gather_alternate_bytes(plane);
    }
    if (element_bytes == 1 && plane.source_column == 1 && columns >= 8) {
      return copy_rows<8>(plane, 1);
    }
    const bool is_picture = columns == 3 && plane.source_row == 1 && plane.target_row == 3;
    if (element_bytes == 1 && is_picture && plane.rows >= 16) return interleave_bytes(plane);
    if (element_bytes == 1 && plane.source_row == 1 && plane.rows >= 16 && columns >= 16) {
      return transpose_bytes(plane);
    }
  }
  if (element_bytes == 1) return copy_elements<1>(plane);
  if (element_bytes == 2) return copy_elements<2>(plane);
  if (element_bytes == 4) return copy_elements<4>(plane);
  copy_elements<8>(plane);
}

void copy_block(const void* closure, const Block& block) {
  const Copy& op = *static_cast<const Copy*>(closure);
  const Index* target = &op.axes.strides[0][op.axes.rank - 2];
  const Index* source = &op.axes.strides[1][op.axes.rank - 2];
  copy_plane({static_cast<const char*>(op.source) + block.offsets[1] * op.element_bytes,
              static_cast<char*>(op.target) + block.offsets[0] * op.element_bytes, block.rows,
              block.columns, source[0], source[1], target[0], target[1]},
             op.element_bytes);
}

}  // namespace

void run(const Workers& workers, const Copy& op) {
  const Index* length = &op.axes.length[op.axes.rank - 2];
  const Index* source = &op.axes.strides[1][op.axes.rank - 2];
  BlockShape shape = block_of_rows(length[1]);
  // A transposition touches a cache line for each column, and must find it again for the next rows.
  constexpr Index kTransposedColumns = 32;
  if (source[0] == 1 && source[1] > 2 && length[0] >= 4 && shape.columns > 2 * kTransposedColumns) {
    shape = {kBlockElements / kTransposedColumns, kTransposedColumns};
  }
  for_each_block(workers, op.axes, 2, shape, copy_block, &op);
}

}  // namespace EI_NAMESPACE
