#include "ei/integer/depthwise.h"

#include "ei/integer/requantise.h"

#if defined(EI_ISA_NEON)
#include "ei/isa/neon/depthwise.h"
#endif

namespace EI_NAMESPACE {
namespace {

template <int Value>
using Constant = std::integral_constant<int, Value>;

constexpr int kMostVectors = kVectorRegisters >= 32 ? 4 : 2;

void fill_operands(Operand* to, Index count, Operand value) {
  if (count <= 0) return;
  with_width<kLanesOf<Operand>>(count, [=](auto width) {
    constexpr int kWidth = decltype(width)::value;
    const auto values = typename VectorOf<Operand, kWidth>::Type{} + value;
    for_vectors<kWidth>(count, [=](Index at) { store_as(to + at, values); });
  });
}

// One group of operands from each `count` bytes of the rows. A null row is padding. A short
// run is followed by rubbish, up to kVectorBytes groups in all.
void interleave_run(const Byte* const (&rows)[kGroup], Index offset, Index count,
                    const Encoding& encoding, Operand* to) {
  const Byte flip = operand_flip(encoding.is_signed), padding = encoding.zero() ^ encoding.flip();
  const Bytes padded = Bytes{} + padding;
  if (count < kVectorBytes) {
    Bytes bytes[kGroup];
    EI_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      bytes[i] = (rows[i] ? load_bytes(rows[i] + offset, static_cast<int>(count)) : padded) ^ flip;
    }
    return interleave(bytes, to);
  }
  const Byte* from[kGroup];
  Index moves[kGroup];
  EI_UNROLL
  for (int i = 0; i < kGroup; ++i) {
    from[i] = rows[i] ? rows[i] + offset : reinterpret_cast<const Byte*>(&padded);
    moves[i] = rows[i] ? -1 : 0;
  }
  const auto convert = [&](auto flipped) {
    for_vectors<kVectorBytes>(count, [&](Index at) EI_INLINE_LAMBDA {
      Bytes bytes[kGroup];
      EI_UNROLL
      for (int i = 0; i < kGroup; ++i) {
        bytes[i] = load_as<Bytes>(from[i] + (at & moves[i])) ^ Byte { decltype(flipped)::value };
      }
      interleave(bytes, to + at * kGroup);
    });
  };
  flip ? convert(Constant<0x80>{}) : convert(Constant<0>{});
}

// Some output pixels of one row, and their interleaved input. Pitches count operands.
struct Block {
  const Operand* operands;
  Index band_pitch, tap_pitch, pixel_pitch;
  int bands, kernel;
  Index pixels;
  std::byte* output;
  Index output_pitch;  // In bytes.
};

void interleave_band(const IntegerDepthwise& op, int image, int y, int band, Range columns,
                     Operand* to) {
  const Image<const Byte>& input = op.input;
  const Byte* rows[kGroup];
  for (int i = 0; i < kGroup; ++i) {
    const int ky = band * kGroup + i;
    const int input_y = op.window.y.first(y) + ky * op.window.y.dilation;
    const bool real = ky < op.window.y.kernel && input.has_row(input_y);
    rows[i] = real ? input.row(image, input_y) : nullptr;
  }
  const Index column = Index{input.channels} * kGroup;
  const Range inside{max(columns.begin, min(0, columns.end)),
                     min(columns.end, max(input.width, columns.begin))};
  const auto zero = static_cast<Operand>(op.input_encoding.zero() - kOperandOffset);
  const auto at = [&](Index x) { return to + (x - columns.begin) * column; };
  fill_operands(to, at(inside.begin) - to, zero);
  const Index step = input.pixel_pitch == input.channels ? inside.size() : 1;
  for (Index x = inside.begin; x < inside.end; x += step) {
    interleave_run(rows, x * input.pixel_pitch, step * input.channels, op.input_encoding, at(x));
  }
  fill_operands(at(inside.end), at(columns.end) - at(inside.end), zero);
}

// For weights with no zero points, an 8-bit output, and a window of Bands by Kernel. If those are
// 0, the window is the block's.
template <int Bands, int Kernel, int Vectors>
EI_INLINE void plain_channels(const Block block, const IntVec* weights, const Epilogue& epilogue,
                              Index channel, int count, const Rounding rounding) {
  constexpr int kHeld = Bands * Kernel;
  const int bands = Bands ? Bands : block.bands, kernel = Kernel ? Kernel : block.kernel;
  IntSum start[1][Vectors];
  start_sums(start, Scaling(epilogue, 0).raised_bias(channel));
  const Requantiser<Vectors> requantiser(epilogue, channel);
  IntVec held[Vectors * kHeld + 1];
  EI_UNROLL
  for (int i = 0; i < Vectors * kHeld; ++i) held[i] = weights[i];

  const Operand* from = block.operands + channel * kGroup;
  Byte* to = reinterpret_cast<Byte*>(block.output) + channel;
  for (Index x = 0; x < block.pixels; ++x) {
    IntSum sums[Vectors];
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] = start[0][v];
    const auto add = [&](int band, int kx) EI_INLINE_LAMBDA {
      const Operand* operands = from + band * block.band_pitch + kx * block.tap_pitch;
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const int tap = (v * bands + band) * kernel + kx;
        sums[v].add(load_as<IntVec>(operands + v * kLanes * kGroup),
                    kHeld ? held[tap] : weights[tap]);
      }
    };
    if constexpr (kHeld > 0) {
      EI_UNROLL
      for (int tap = 0; tap < kHeld; ++tap) add(tap / Kernel, tap % Kernel);
    } else {
      for (int band = 0; band < bands; ++band) {
        for (int kx = 0; kx < kernel; ++kx) add(band, kx);
      }
    }
    IntVec totals[1][Vectors];
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) totals[0][v] = sums[v].total();
    requantiser.write(totals, rounding, [=](int) { return to; }, count);
    from += block.pixel_pitch;
    to += block.output_pitch;
  }
}

// Returns the first channel that it left: without masks, those of a partial vector.
template <int Bands, int Kernel>
EI_NOINLINE Index plain_block(const IntegerDepthwise& op, const Block& block) {
  const Rounding rounding(op.epilogue.encoding);
  const Index channels = op.output.channels, taps = block.bands * block.kernel;
  Index channel = 0;
  const auto take = [&](auto vectors) EI_INLINE_LAMBDA {
    constexpr int kVectors = decltype(vectors)::value;
    constexpr int kAll = kVectors * kLanes, kLeast = kMasksAreFree ? kAll - kLanes + 1 : kAll;
    while (channel + kLeast <= channels) {
      const IntVec* weights = static_cast<const IntVec*>(op.weights) + channel / kLanes * taps;
      const int count = kMasksAreFree ? static_cast<int>(min(channels - channel, kAll)) : kAll;
      plain_channels<Bands, Kernel, kVectors>(block, weights, op.epilogue, channel, count,
                                              rounding);
      channel += kAll;
    }
  };
  if constexpr (kMostVectors == 4) take(Constant<4>{});
  take(Constant<2>{});
  take(Constant<1>{});
  return channel;
}

// One vector of channels, whole or not, of any layer.
void any_channels(const IntegerDepthwise& op, const Block& block, Index channel) {
  const Scaling scaling(op.epilogue, 0);
  constexpr int kBatch = 32;
  Vec values[kBatch];
  void* outputs[kBatch];
  const auto count = static_cast<int>(min(op.output.channels - channel, kLanes));
  const IntVec* weights =
      static_cast<const IntVec*>(op.weights) + channel / kLanes * block.bands * block.kernel;
  const bool needs_operand_sums = op.epilogue.has_weight_zeros();
  for (Index x = 0; x < block.pixels; ++x) {
    const Operand* from = block.operands + x * block.pixel_pitch + channel * kGroup;
    IntSum sum, operand_sum;
    sum.start(scaling.bias(channel));
    operand_sum.start(IntVec{});
    for (int band = 0; band < block.bands; ++band) {
      const auto rows = static_cast<int>(min(op.window.y.kernel - band * kGroup, kGroup));
      const IntVec ones = IntVec{} + (kOnes >> (kGroup - rows) * 32 / kGroup);
      for (int kx = 0; kx < block.kernel; ++kx) {
        const auto operands =
            load_as<IntVec>(from + band * block.band_pitch + kx * block.tap_pitch);
        sum.add(operands, weights[band * block.kernel + kx]);
        if (needs_operand_sums) operand_sum.add(operands, ones);
      }
    }
    const auto slot = static_cast<int>(x % kBatch);
    values[slot] = scaling.real(sum.total(), operand_sum.total(), channel);
    outputs[slot] = block.output + x * block.output_pitch;
    if (slot + 1 == kBatch || x + 1 == block.pixels) {
      write_real(op.epilogue, {slot + 1, outputs, nullptr, channel, count}, 0, slot + 1, values);
    }
  }
}

void compute_row(const IntegerDepthwise& op, int image, int y, Operand* scratch) {
  constexpr int kBandsOfThree = divide_up(3, kGroup);
  const WindowAxis& across = op.window.x;
  const Index width = op.output.width, column = Index{op.input.channels} * kGroup;
  const bool is_plain = !op.epilogue.has_weight_zeros() && op.epilogue.rounds_sums();
  Block block;
  block.operands = scratch;
  block.tap_pitch = column * across.dilation;
  block.pixel_pitch = column * across.stride;
  block.bands = static_cast<int>(divide_up(op.window.y.kernel, kGroup));
  block.kernel = across.kernel;
  block.output_pitch = op.output.pixel_pitch;
  for (Index x = 0; x < width; x += op.block_columns) {
    block.pixels = min(op.block_columns, width - x);
    const Range columns{across.first(x), across.first(x + block.pixels - 1) + across.span()};
    block.band_pitch = columns.size() * column;
    block.output = op.output.row(image, y) + x * block.output_pitch;
    for (int band = 0; band < block.bands; ++band) {
      interleave_band(op, image, y, band, columns, scratch + band * block.band_pitch);
    }
    Index channel = 0;
    if (is_plain) {
      const bool is_3x3 = block.bands == kBandsOfThree && block.kernel == 3;
      channel = (is_3x3 ? plain_block<kBandsOfThree, 3> : plain_block<0, 0>)(op, block);
    }
    for (; channel < op.output.channels; channel += kLanes) {
      any_channels(op, block, channel);
    }
  }
}

}  // namespace

void compute_rows(const IntegerDepthwise& op, int image, Range rows, std::byte* scratch) {
#if defined(EI_ISA_NEON)
  if (const auto in_place = in_place_kernel(op)) return in_place(op, image, rows, scratch);
#endif
  for (auto y = static_cast<int>(rows.begin); y < rows.end; ++y) {
    compute_row(op, image, y, reinterpret_cast<Operand*>(scratch));
    finish_row(finish_integer, op.epilogue, op.output, image, y);
  }
}

}  // namespace EI_NAMESPACE
