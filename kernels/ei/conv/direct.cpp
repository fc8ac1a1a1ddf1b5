#include "ei/conv/direct.h"

#include "ei/conv/row_copy.h"

namespace EI_NAMESPACE {
namespace {

Index panels_per_group(const DirectConv& op) {
  return divide_up(op.output.channels / op.groups, op.weights.panel_channels());
}

// Where each pixel of a block reads and writes.
struct Block {
  Block(const DirectConv& op, std::byte* scratch)
      : runs(op.runs()),
        inputs(reinterpret_cast<const void**>(scratch)),
        residuals(inputs + Index{op.block_pixels} * runs),
        outputs(const_cast<void**>(residuals + op.block_pixels)),
        padding(op.padding),
        copy(scratch + op.pointer_bytes() + op.padding_bytes()),
        staging(copy + op.copy_bytes()) {
    if (op.makes_padding) {
      const Byte zero = *static_cast<const Byte*>(op.epilogue.input_zero);
      padding = std::memset(scratch + op.pointer_bytes(), zero, op.input.channels);
    }
  }

  int runs;
  int pixels = 0;
  Index first_pixel = 0;
  const void** inputs;
  const void** residuals;
  void** outputs;
  const void* padding;
  std::byte *copy, *staging;
  // The output pixel whose window starts the copy, and the copy's pitches.
  int copy_top = 0;
  Index copy_left = 0, copy_row_pitch = 0, copy_pixel_pitch = 0;
};

// Copies what columns `xs` of output rows `top` to `bottom` read.
void copy_input(const DirectConv& op, int image, int top, int bottom, Range xs, Block& block) {
  const Window& window = op.window;
  const Range columns{window.x.first(xs.begin), window.x.first(xs.end - 1) + window.x.kernel};
  block.copy_top = top;
  block.copy_left = xs.begin;
  block.copy_pixel_pitch = op.input.channels * op.input.element_bytes;
  block.copy_row_pitch = columns.size() * block.copy_pixel_pitch;
  const Byte padding = block.padding ? *static_cast<const Byte*>(block.padding) : 0;
  std::byte* to = block.copy;
  for (int y = window.y.first(top); y < window.y.first(bottom) + window.y.span(); ++y) {
    copy_row(op.input, op.input_channel_pitch, image, y, columns, padding, to);
    to += block.copy_row_pitch;
  }
}

template <class Pointer, class Bytes>
void fill(Pointer* table, Index table_step, Index count, Bytes* first, Index pitch) {
  if (table_step == 1) {
    using Addresses = VectorOf<std::uintptr_t, 2>::Type;
    const auto start = reinterpret_cast<std::uintptr_t>(first);
    Addresses pair{start, start + pitch};
    for (; count >= 4; count -= 4, table += 4, first += 4 * pitch, pair += 4 * pitch) {
      store_as(table, pair);
      store_as(table + 2, pair + 2 * pitch);
    }
  }
  for (; count > 0; --count, table += table_step, first += pitch) *table = first;
}

void add_pixels(const DirectConv& op, int image, int y, Range xs, Block& block) {
  const Window& window = op.window;
  const void** inputs = block.inputs + Index{block.pixels} * block.runs;
  for (int ky = 0; ky < window.y.kernel; ++ky) {
    if (op.copies_input) {
      const Index row = (y - block.copy_top) * window.y.stride + ky * window.y.dilation;
      const Index pitch = window.x.stride * block.copy_pixel_pitch;
      fill(inputs++, block.runs, xs.size(),
           block.copy + row * block.copy_row_pitch + (xs.begin - block.copy_left) * pitch, pitch);
      continue;
    }
    const int input_y = window.y.first(y) + ky * window.y.dilation;
    const std::byte* row = op.input.has_row(input_y) ? op.input.row(image, input_y) : nullptr;
    const Index runs = block.runs, pitch = op.input.pixel_pitch, stride = window.x.stride;
    for (int kx = 0; kx < window.x.kernel; ++kx, ++inputs) {
      const Index first = window.x.first(xs.begin) + kx * window.x.dilation;
      // Padding is at the two ends, and seldom more than a pixel.
      Range real{0, xs.size()};
      for (; real.size() > 0 && (!row || first + real.begin * stride < 0); ++real.begin) {
        inputs[real.begin * runs] = block.padding;
      }
      for (; real.size() > 0 && first + (real.end - 1) * stride >= op.input.width; --real.end) {
        inputs[(real.end - 1) * runs] = block.padding;
      }
      if (real.size() == 0) continue;
      fill(inputs + real.begin * runs, runs, real.size(),
           row + (first + real.begin * stride) * pitch, stride * pitch);
    }
  }
  if (op.shortcut.data) {
    const Index pitch = op.shortcut.pixel_pitch * op.shortcut_stride;
    const std::byte* row = op.shortcut.row(image, y * op.shortcut_stride);
    fill(inputs, block.runs, xs.size(), row + xs.begin * pitch, pitch);
  }
  if (const AnyInput& residual = op.epilogue.residual; residual.data) {
    fill(block.residuals + block.pixels, 1, xs.size(),
         residual.row(image, y) + xs.begin * residual.pixel_pitch, residual.pixel_pitch);
  }
  fill(block.outputs + block.pixels, 1, xs.size(),
       op.output.row(image, y) + xs.begin * op.output.pixel_pitch, op.output.pixel_pitch);
  block.pixels += static_cast<int>(xs.size());
}

// `panels` are numbered through all the groups.
void multiply_block(const DirectConv& op, const Block& block, Range panels, bool first_block) {
  const Index inputs_per_group = op.input.channels / op.groups;
  const Index outputs_per_group = op.output.channels / op.groups;
  const Index padded_outputs = round_up(outputs_per_group, op.weights.lanes());
  const Index group_panels = panels_per_group(op), panel_channels = op.weights.panel_channels();

  Gemm gemm;
  gemm.inputs = block.inputs;
  gemm.runs = block.runs;
  gemm.depth = static_cast<int>(inputs_per_group) * (op.copies_input ? op.window.x.kernel : 1);
  if (op.shortcut.data) gemm.last_depth = op.shortcut.channels;
  gemm.input_is_signed = op.input_is_signed;
  gemm.staging = block.staging;
  gemm.prefetch_bytes = op.prefetch_bytes;
  if (op.prefetches_pixels && !first_block) {
    const Index last = block.pixels - 1, pixels = block.pixels + 1;
    gemm.next_inputs = {block.inputs[last * block.runs], pixels * op.input.pixel_pitch};
    gemm.next_outputs = {block.outputs[last], pixels * op.output.pixel_pitch};
  }
  gemm.output = {block.pixels, block.outputs, block.residuals, 0, 0, block.first_pixel};
  gemm.epilogue = &op.epilogue;

  for (Index group = panels.begin / group_panels; group * group_panels < panels.end; ++group) {
    const Index first = max(panels.begin - group * group_panels, 0) * panel_channels;
    const Index end = (panels.end - group * group_panels) * panel_channels;
    gemm.input_offset = group * inputs_per_group;
    gemm.output.offset = group * outputs_per_group + first;
    gemm.output.channels = static_cast<int>(min(end, outputs_per_group) - first);
    gemm.first_channel = group * padded_outputs + first;
    gemm.weights = op.weights.after(gemm.first_channel, gemm.total_depth());
    multiply(gemm);
  }
}

// At most block_pixels `pixels`, numbered through the whole batch.
void compute_block(const DirectConv& op, Range pixels, Range panels, std::byte* scratch) {
  const Index width = op.output.width, height = op.output.height;
  Block block(op, scratch);
  const bool first_block = pixels.begin == 0;
  while (pixels.size() > 0) {
    const auto image = static_cast<int>(pixels.begin / (width * height));
    const Index start = image * width * height;
    const Index begin = pixels.begin - start;
    const auto top = static_cast<int>(begin / width);
    const bool one_row = op.copies_input && width >= op.block_pixels;
    const Index end = min(pixels.end - start, width * (one_row ? top + 1 : height));
    const auto bottom = static_cast<int>((end - 1) / width);
    const auto columns = [&](int y) {
      return Range{max(begin - y * width, 0), min(end - y * width, width)};
    };
    if (op.copies_input) {
      copy_input(op, image, top, bottom, top == bottom ? columns(top) : Range{0, width}, block);
    }
    if (block.pixels == 0) block.first_pixel = pixels.begin;
    for (int y = top; y <= bottom; ++y) add_pixels(op, image, y, columns(y), block);
    pixels.begin = start + end;
    if (op.copies_input || pixels.size() == 0) {
      multiply_block(op, block, panels, first_block);
      block.pixels = 0;
    }
  }
}

// Part `part` of `pixels`, cut between whole tiles.
Range share_of_tiles(const DirectConv& op, Range pixels, Index parts, Index part) {
  const Index rows = op.weights.tile_rows();
  const Range tiles = share(divide_up(pixels.size(), rows), parts, part);
  return {pixels.begin + tiles.begin * rows, min(pixels.begin + tiles.end * rows, pixels.end)};
}

}  // namespace

void compute_rows(const DirectConv& op, int image, Range rows, std::byte* scratch) {
  const Index top = Index{image} * op.output.height;
  const Range pixels{(top + rows.begin) * op.output.width, (top + rows.end) * op.output.width};
  const Index blocks = divide_up(pixels.size(), op.block_pixels);
  const Range panels{0, panels_per_group(op) * op.groups};
  for (Index block = 0; block < blocks; ++block) {
    compute_block(op, share_of_tiles(op, pixels, blocks, block), panels, scratch);
  }
}

void run(const Workers& workers, const DirectConv& op) {
  const Range pixels{0, Index{op.output.batch} * op.output.height * op.output.width};
  const Index panels = panels_per_group(op) * op.groups;
  const Index threads = workers.threads;
  // Several shares for each thread, so that one which falls behind can be helped. But where the
  // inputs are packed, every share packs them for itself.
  const Index shares_per_thread = op.weights.packs_inputs ? 1 : 4;
  const bool by_channels = op.split_channels || pixels.size() < op.few_pixels;
  const Index parts = by_channels && threads > 1 ? min(panels, threads * shares_per_thread) : 1;
  Index blocks = divide_up(pixels.size(), op.block_pixels);
  if (parts < threads) {
    blocks = min(round_up(blocks, divide_up(threads, parts)),
                 divide_up(pixels.size(), op.weights.tile_rows()));
  }
  // Each thread's items are neighbouring shares of the channels, or of the pixels.
  workers.for_each(blocks * parts, [&](Index item, std::byte* scratch) {
    const Index together = parts % shares_per_thread ? 1 : shares_per_thread;
    const Index part = item / (blocks * together) * together + item % together;
    compute_block(op, share_of_tiles(op, pixels, blocks, item / together % blocks),
                  share(panels, parts, part), scratch);
  });
}

}  // namespace EI_NAMESPACE
