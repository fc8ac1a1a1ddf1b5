#include "ei/integer/conv.h"

namespace EI_NAMESPACE {
namespace {

// Copies a run of bytes for each of some pixels, as operands.
void copy_runs(const Byte* from, Index from_pitch, Index pixels, Index length, Byte flip,
               Operand* to, Index to_pitch) {
  with_width<kVectorBytes / sizeof(Operand)>(length, [&](auto width) {
    constexpr int kWidth = decltype(width)::value;
    using Narrow = typename VectorOf<Byte, kWidth>::Type;
    using Wide = typename VectorOf<Operand, kWidth>::Type;
    for (Index pixel = 0; pixel < pixels; ++pixel) {
      const Byte* source = from + pixel * from_pitch;
      Operand* target = to + pixel * to_pitch;
      for_stretches<kWidth>(length, [=](Index at) {
        store_as(target + at, __builtin_convertvector(load_as<Narrow>(source + at) ^ flip, Wide));
      });
    }
  });
}

// Gathers the windows of output pixels `xs` of one row, from one group's channels.
void gather_row(const IntegerConv& op, Index image, Index y, Range xs, Index group, Operand* to) {
  const InputBytes& input = op.input;
  const WindowAxis across = op.window.x;
  const Index channels = input.channels / op.groups, pitch = op.block_pitch;
  const Index from_pitch = input.pixel_pitch * across.stride;
  const Byte flip = operand_flip(op.input_encoding);
  const auto zero = static_cast<Operand>(op.input_encoding.zero() - kOperandOffset);

  const auto pad = [&](Range part, Index first, Index length) {
    for (Index x = part.begin; x < part.end; ++x) {
      fill_operands(to + (x - xs.begin) * pitch + first, length, zero);
    }
  };
  const auto copy = [&](const Byte* row, Range part, Index start, Index first, Index length) {
    if (part.size() == 0) return;
    copy_runs(row + start * input.pixel_pitch + part.begin * from_pitch, from_pitch, part.size(),
              length, flip, to + (part.begin - xs.begin) * pitch + first, pitch);
  };

  // Where its taps lie side by side and inside the image, a row of the window is one run.
  Range joined{xs.end, xs.end};
  if (across.dilation == 1 && input.pixel_pitch == channels) {
    joined = steps_inside(xs, -across.pad, across.stride, input.width - across.kernel + 1);
  }
  const Index length = across.kernel * channels;
  for (int ky = 0; ky < op.window.y.kernel; ++ky) {
    const Index input_y = op.window.y.first(y) + ky * op.window.y.dilation;
    if (!input.has_row(input_y)) {
      pad(xs, ky * length, length);
      continue;
    }
    const Byte* row = input.row(image, input_y) + group * channels;
    copy(row, joined, -across.pad, ky * length, length);
    const Range edges[] = {{xs.begin, joined.begin}, {joined.end, xs.end}};
    for (const Range edge : edges) {
      for (int kx = 0; kx < across.kernel && edge.size() > 0; ++kx) {
        const Index start = kx * across.dilation - across.pad, first = ky * length + kx * channels;
        const Range inside = steps_inside(edge, start, across.stride, input.width);
        pad({edge.begin, inside.begin}, first, channels);
        copy(row, inside, start, first, channels);
        pad({inside.end, edge.end}, first, channels);
      }
    }
  }
}

// `pixels` are numbered through the whole batch.
void gather(const IntegerConv& op, Range pixels, Index group, Operand* to) {
  const Index width = op.extent.width;
  Index row = pixels.begin / width;
  for (; pixels.size() > 0; ++row) {
    const Range xs{pixels.begin - row * width, min(pixels.end - row * width, width)};
    gather_row(op, row / op.extent.height, row % op.extent.height, xs, group, to);
    to += xs.size() * op.block_pitch;
    pixels.begin += xs.size();
  }
}

Index panels_per_group(const IntegerConv& op) {
  return divide_up(op.extent.channels / op.groups, kIntegerTileChannels);
}

// `panels` are numbered through all the groups.
void compute_block(const IntegerConv& op, Range pixels, Range panels, std::byte* scratch) {
  const Index outputs = op.extent.channels / op.groups, group_panels = panels_per_group(op);
  IntegerProduct product;
  product.pixels = static_cast<int>(pixels.size());
  product.depth = op.window.y.kernel * op.window.x.kernel * (op.input.channels / op.groups);
  product.prefetch_bytes = op.prefetch_bytes;
  for (Index group = panels.begin / group_panels; group * group_panels < panels.end; ++group) {
    if (op.in_place) {
      product.input_pitch = op.input.pixel_pitch;
      product.inputs = static_cast<const Operand*>(op.input.data) + group * product.depth +
                       pixels.begin * product.input_pitch;
    } else {
      gather(op, pixels, group, reinterpret_cast<Operand*>(scratch));
      product.input_pitch = op.block_pitch;
      product.inputs = reinterpret_cast<const Operand*>(scratch);
    }
    const Index first = max(panels.begin - group * group_panels, 0) * kIntegerTileChannels;
    const Index end = (panels.end - group * group_panels) * kIntegerTileChannels;
    const Index padded_first = group * round_up(outputs, kLanes) + first;
    product.channels = static_cast<int>(min(end, outputs) - first);
    product.weights = op.weights + padded_first * product.padded_depth();
    product.scaling = op.scaling.from(padded_first);
    product.output = op.output.from(pixels.begin, group * outputs + first);
    multiply(product);
  }
}

}  // namespace

void run(const Workers& workers, const IntegerConv& op) {
  const Index pixels = Index{op.input.batch} * op.extent.height * op.extent.width;
  for_blocks(workers, divide_up(pixels, kIntegerTilePixels), op.block_pixels / kIntegerTilePixels,
             panels_per_group(op) * op.groups, op.split_channels,
             [&](Range tiles, Range panels, std::byte* scratch) {
               const Index end = min(tiles.end * kIntegerTilePixels, pixels);
               compute_block(op, {tiles.begin * kIntegerTilePixels, end}, panels, scratch);
             });
}

}  // namespace EI_NAMESPACE
