// 8-bit depthwise convolution of eight channels at a time, which reads signed inputs where they
// lie. It takes the usual windows; ei/integer/depthwise.cpp has the rest.
#pragma once

#include "ei/integer/depthwise.h"
#include "ei/integer/requantise.h"

namespace EI_NAMESPACE {
namespace neon_depthwise {

constexpr int kChannels = 8;

// One input row. A row of padding is one pixel with a pitch of 0.
struct InputRow {
  const Byte* start;
  Index pitch;
};

// Some pixels of the output, and the rows that they read, from the first tap of the first.
struct Block {
  // Few enough pixels that the cache lines of eight channels stay in L1 for the next eight.
  static constexpr int kMostPixels = 128, kMostRows = 16;

  InputRow inputs[2 * kMostRows + 3];
  Byte* outputs[kMostRows];
  const Byte* padding;
  Index rows, output_pitch;
  Range columns;
};

EI_INLINE int8x8_t load_eight(const Byte* from) { return (int8x8_t)vld1_u8(from); }

#if defined(EI_DOT_PRODUCT)
// Two output rows of a 3x3 window. Each input column is interleaved in registers once, and one SDOT
// takes it in. At stride 1 its four rows serve both outputs, with the weights moved down by one.
template <int Stride>
class DotProducts {
 public:
  static constexpr int kKernel = 3, kStride = Stride, kRows = 2;

  EI_INLINE DotProducts(const IntegerDepthwise& op, Index channel) {
    const IntVec* from = static_cast<const IntVec*>(op.weights) + channel / kLanes * 3;
    EI_UNROLL
    for (int i = 0; i < 6; ++i) {
      weights_[0][i % 3][i / 3] = from[i];
      weights_[1][i % 3][i / 3] = Stride == 1 ? (IntVec)((WrappingVec)from[i] << 8) : from[i];
    }
  }

  template <class Write>
  EI_INLINE void compute(const IntegerDepthwise& op, const Block& block, Index row, Index channel,
                         const std::int32_t* bias, const Write& write) const {
    const Index width = op.input.width, output_pitch = block.output_pitch;
    Index x = op.window.x.first(block.columns.begin), left = block.columns.size();
    const Byte* from[kInputRows];
    Index pitches[kInputRows];
    EI_UNROLL
    for (int i = 0; i < kInputRows; ++i) {
      pitches[i] = block.inputs[row * Stride + i].pitch;
      from[i] = block.inputs[row * Stride + i].start + max(x, 0) * pitches[i] + channel;
    }
    // A lone last row takes the place of its partner, which is written first.
    Byte* to[2] = {block.outputs[min(row + 1, block.rows - 1)] + channel,
                   block.outputs[row] + channel};
    const Byte* const padding = block.padding;

    const auto next = [&]() EI_INLINE_LAMBDA {
      Column column;
      if (__builtin_expect(static_cast<std::size_t>(x++) >= static_cast<std::size_t>(width), 0)) {
        const auto zeros = (IntVec)vld1q_dup_u8(padding);
        return Column{{{zeros, zeros}, {zeros, zeros}}};
      }
      int8x8_t values[kInputRows];
      EI_UNROLL
      for (int i = 0; i < kInputRows; ++i) {
        values[i] = load_eight(from[i]);
        from[i] = opaque(from[i] + pitches[i]);
      }
      interleave(values[0], values[1], values[2], values[3], column.rows[0]);
      if constexpr (Stride == 1) {
        column.rows[1][0] = column.rows[0][0];
        column.rows[1][1] = column.rows[0][1];
      } else {
        interleave(values[2], values[3], values[4], values[4], column.rows[1]);
      }
      return column;
    };
    // Returns whether that was the last.
    const auto emit = [&](const Column& a, const Column& b, const Column& c) EI_INLINE_LAMBDA {
      IntSum sums[2][2];
      start_sums(sums, bias);
      add<0>(sums, a);
      add<1>(sums, b);
      add<2>(sums, c);
      const IntVec totals[2][2] = {{sums[1][0].total(), sums[1][1].total()},
                                   {sums[0][0].total(), sums[0][1].total()}};
      write(totals, to);
      to[0] += output_pitch;
      to[1] += output_pitch;
      return --left == 0;
    };
    // The columns take turns, so that none has to be moved.
    Column a = next(), b, c;
    if constexpr (Stride == 1) {
      for (b = next();;) {
        if (emit(a, b, c = next())) return;
        if (emit(b, c, a = next())) return;
        if (emit(c, a, b = next())) return;
      }
    } else {
      for (;;) {
        b = next();
        if (emit(a, b, c = next())) return;
        b = next();
        if (emit(c, b, a = next())) return;
      }
    }
  }

 private:
  static constexpr int kInputRows = 3 + Stride;

  // [output row][vector of channels], with a group of input rows in each lane.
  struct Column {
    IntVec rows[2][2];
  };

  static EI_INLINE int16x8_t zip(int8x8_t first, int8x8_t second) {
    int16x8_t pairs;
    __asm__("zip1 %0.16b, %1.16b, %2.16b" : "=w"(pairs) : "w"(first), "w"(second));
    return pairs;
  }

  static EI_INLINE void interleave(int8x8_t a, int8x8_t b, int8x8_t c, int8x8_t d,
                                   IntVec (&to)[2]) {
    const int16x8_t upper = zip(a, b), lower = zip(c, d);
    to[0] = (IntVec)vzip1q_s16(upper, lower);
    to[1] = (IntVec)vzip2q_s16(upper, lower);
  }

  template <int Tap>
  EI_INLINE void add(IntSum (&sums)[2][2], const Column& column) const {
    EI_UNROLL
    for (int i = 0; i < 4; ++i) {
      sums[i / 2][i % 2].add(column.rows[i / 2][i % 2], weights_[i / 2][Tap][i % 2]);
    }
  }

  IntVec weights_[2][3][2];
};
#else
// Two neighbouring pixels of one row. Products are paired in 16 bits by SMULL and SMLAL, so no
// weight may be -128. SADDW then adds them up, and runs on either pipe of a Cortex-A72.
template <int Kernel, int Stride>
class PairedProducts {
 public:
  static constexpr int kKernel = Kernel, kStride = Stride, kRows = 1;

  EI_INLINE PairedProducts(const IntegerDepthwise& op, Index channel) {
    constexpr int kVectors = divide_up(Kernel, kGroup) * Kernel;
    const auto* from = static_cast<const int8x16_t*>(op.weights) + channel / kLanes * kVectors;
    EI_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const int8x16_t parts[2] = {vuzp1q_s8(from[i], from[kVectors + i]),
                                  vuzp2q_s8(from[i], from[kVectors + i])};
      EI_UNROLL
      for (int lane = 0; lane < kGroup; ++lane) {
        const int ky = i / Kernel * kGroup + lane;
        if (ky >= Kernel) continue;
        const auto pairs = (int16x8_t)parts[lane % 2];
        weights_[ky * Kernel + i % Kernel] = lane < 2 ? vmovn_s16(pairs) : vshrn_n_s16(pairs, 8);
      }
    }
  }

  template <class Write>
  EI_INLINE void compute(const IntegerDepthwise& op, const Block& block, Index row, Index channel,
                         const std::int32_t* bias, const Write& write) const {
    const Index width = op.input.width, output_pitch = block.output_pitch;
    const int32x4_t start[2] = {vld1q_s32(bias), vld1q_s32(bias + kLanes)};
    Index x = op.window.x.first(block.columns.begin);
    // Addresses, since they may start in the padding.
    std::uintptr_t from[Kernel], pitches[Kernel];
    EI_UNROLL
    for (int i = 0; i < Kernel; ++i) {
      const InputRow& input = block.inputs[row * Stride + i];
      pitches[i] = input.pitch;
      from[i] = reinterpret_cast<std::uintptr_t>(input.start) + x * input.pitch + channel;
    }
    const auto padding = reinterpret_cast<std::uintptr_t>(block.padding);
    Byte* output = block.outputs[row] + channel;
    for (Index left = block.columns.size(); left > 0; left -= 2, x += 2 * Stride) {
      IntVec totals[2][2];
      if (x >= 0 && x + kColumns <= width) {
        add_up(totals, start,
               [&](int ky, int kx) EI_INLINE_LAMBDA { return from[ky] + kx * pitches[ky]; });
      } else {
        add_up(totals, start, [&](int ky, int kx) EI_INLINE_LAMBDA {
          const bool real = static_cast<std::size_t>(x + kx) < static_cast<std::size_t>(width);
          return real ? from[ky] + kx * pitches[ky] : padding;
        });
      }
      // A lone last pixel takes the place of its partner, which is written first.
      Byte* const to[2] = {left > 1 ? output + output_pitch : output, output};
      write(totals, to);
      output += 2 * output_pitch;
      EI_UNROLL
      for (int i = 0; i < Kernel; ++i) from[i] += 2 * Stride * pitches[i];
    }
  }

 private:
  static constexpr int kColumns = Kernel + Stride, kTaps = Kernel * Kernel;

  // The second pixel's sums come first.
  template <class Address>
  EI_INLINE void add_up(IntVec (&totals)[2][2], const int32x4_t (&start)[2],
                        const Address& address) const {
    int8x8_t values[Kernel][kColumns];
    int32x4_t sums[2][2] = {{start[0], start[1]}, {start[0], start[1]}};
    int16x8_t products[2][2];
    const auto load_row = [&](int ky) EI_INLINE_LAMBDA {
      EI_UNROLL
      for (int kx = 0; kx < kColumns; ++kx) {
        values[ky][kx] = load_eight(reinterpret_cast<const Byte*>(address(ky, kx)));
      }
    };
    const auto add_pair = [&](int pair) EI_INLINE_LAMBDA {
      EI_UNROLL
      for (int p = 0; p < 2; ++p) {
        sums[p][0] = vaddw_s16(sums[p][0], vget_low_s16(products[pair % 2][p]));
        sums[p][1] = vaddw_high_s16(sums[p][1], products[pair % 2][p]);
      }
    };
    load_row(0);
    // Each pair is added while the next is multiplied, so that an in-order core need not wait.
    EI_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      const int ky = tap / Kernel, kx = tap % Kernel;
      if (kx == Kernel - 1 && ky + 1 < Kernel) load_row(ky + 1);
      EI_UNROLL
      for (int p = 0; p < 2; ++p) {
        int16x8_t& product = products[tap / 2 % 2][p];
        const int8x8_t value = values[ky][kx + (1 - p) * Stride];
        product =
            tap % 2 ? vmlal_s8(product, value, weights_[tap]) : vmull_s8(value, weights_[tap]);
      }
      if (tap % 2 == 0 && tap > 0) add_pair(tap / 2 - 1);
    }
    add_pair(kTaps / 2);
    EI_UNROLL
    for (int i = 0; i < 4; ++i) totals[i / 2][i % 2] = (IntVec)sums[i / 2][i % 2];
  }

  int8x8_t weights_[kTaps];
};
#endif

template <class Filter>
EI_NOINLINE void compute_block(const IntegerDepthwise& op, const Block& block) {
  const Rounding rounding(op.epilogue.encoding);
  const Index channels = op.output.channels;
  for (Index first = 0; first < channels; first += kChannels) {
    const Index channel = min(first, channels - kChannels);
    const Filter filter(op, channel);
    const Requantiser<2> requantiser(op.epilogue, channel);
    const std::int32_t* const bias = Scaling(op.epilogue, 0).raised_bias(channel);
    const auto write = [&](const IntVec(&sums)[2][2], Byte* const(&to)[2]) EI_INLINE_LAMBDA {
      requantiser.write(sums, rounding, [&](int r) EI_INLINE_LAMBDA { return to[r]; }, kChannels);
    };
    for (Index row = 0; row < block.rows; row += Filter::kRows) {
      filter.compute(op, block, row, channel, bias, write);
    }
  }
}

template <class Filter>
void compute_rows(const IntegerDepthwise& op, int image, Range rows, std::byte* scratch) {
  constexpr int kStride = Filter::kStride, kPixels = Block::kMostPixels / kStride;
  const Index width = op.output.width, parts = divide_up(2 * width, kPixels);
  const Index columns = round_up(divide_up(width, parts), 2);
  const Index most_rows = min(kPixels / columns & ~1, Block::kMostRows);
  Block block;
  block.padding = reinterpret_cast<const Byte*>(scratch);
  block.output_pitch = op.output.pixel_pitch;
  std::memset(scratch, op.input_encoding.zero() ^ op.input_encoding.flip(), op.input.channels);
  for (auto y = static_cast<int>(rows.begin); y < rows.end; y += block.rows) {
    block.rows = min(rows.end - y, most_rows);
    const Index read = (block.rows - 1) * kStride + Filter::kKernel;
    for (int i = 0; i < read + (Filter::kRows - 1) * block.rows % 2 * kStride; ++i) {
      const int input_y = op.window.y.first(y) + i;
      block.inputs[i] = i < read && op.input.has_row(input_y)
                            ? InputRow{op.input.row(image, input_y), op.input.pixel_pitch}
                            : InputRow{block.padding, 0};
    }
    for (Index x = 0; x < width; x += columns) {
      block.columns = {x, min(x + columns, width)};
      for (int i = 0; i < block.rows; ++i) {
        block.outputs[i] =
            reinterpret_cast<Byte*>(op.output.row(image, y + i)) + x * block.output_pitch;
      }
      compute_block<Filter>(op, block);
    }
    for (int i = 0; i < block.rows; ++i) {
      finish_row(finish_integer, op.epilogue, op.output, image, y + i);
    }
  }
}

}  // namespace neon_depthwise

using DepthwiseKernel = void (*)(const IntegerDepthwise&, int image, Range rows, std::byte*);

// Null for a layer that none suits.
inline DepthwiseKernel in_place_kernel(const IntegerDepthwise& op) {
  using namespace neon_depthwise;
  const WindowAxis &y = op.window.y, &x = op.window.x;
  const Epilogue& epilogue = op.epilogue;
  const bool square = y.kernel == x.kernel && y.stride == x.stride && y.span() == x.span();
  const bool usual = square && x.dilation == 1 && x.stride <= 2;
  const bool whole = op.input.channels >= kChannels && op.input.channels % kLanes == 0;
  const bool plain = epilogue.rounds_sums() && !epilogue.has_weight_zeros();
  if (!usual || !whole || !plain || !op.input_encoding.is_signed) return nullptr;
  const bool strided = x.stride == 2;
#if defined(EI_DOT_PRODUCT)
  if (x.kernel != 3) return nullptr;
  return strided ? neon_depthwise::compute_rows<DotProducts<2>>
                 : neon_depthwise::compute_rows<DotProducts<1>>;
#else
  if (epilogue.has_lowest_weight() || (x.kernel != 3 && x.kernel != 5)) return nullptr;
  if (x.kernel == 3) {
    return strided ? neon_depthwise::compute_rows<PairedProducts<3, 2>>
                   : neon_depthwise::compute_rows<PairedProducts<3, 1>>;
  }
  return strided ? neon_depthwise::compute_rows<PairedProducts<5, 2>>
                 : neon_depthwise::compute_rows<PairedProducts<5, 1>>;
#endif
}

}  // namespace EI_NAMESPACE
