#include "ei/integer/pool.h"

namespace EI_NAMESPACE {
namespace {

// The taps of one window that fall inside the input.
struct Taps {
  const Byte* first;
  Index rows, columns, row_pitch, column_pitch;

  template <class Body>
  EI_INLINE void each(Index channel, const Body& body) const {
    for (Index y = 0; y < rows; ++y) {
      for (Index x = 0; x < columns; ++x) body(first + y * row_pitch + x * column_pitch + channel);
    }
  }
};

// How many taps of output `at` fall from `begin` up to `end`, and the first of them.
Range taps_within(const WindowAxis& slide, Index at, Index begin, Index end) {
  return steps_inside({0, slide.kernel}, slide.first(at) - begin, slide.dilation, end - begin);
}

// Calls body(taps, y, x, output) for every output pixel.
template <class Op, class Body>
EI_INLINE void for_windows(const Workers& workers, const Op& op, const Body& body) {
  const Index row_cost = Index{op.output.width} * op.output.channels;
  workers.for_ranges(Index{op.output.batch} * op.output.height, row_cost, [&](Range rows, void*) {
    const InputBytes input = op.input;
    const OutputBytes output = op.output;
    const WindowAxis down = op.window.y, across = op.window.x;
    Taps taps{input.row(0, 0), 0, 0, input.row_pitch * down.dilation,
              input.pixel_pitch * across.dilation};
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Index image = row / output.height, y = row % output.height;
      const Range ys = taps_within(down, y, 0, input.height);
      taps.rows = ys.size();
      for (Index x = 0; x < output.width; ++x) {
        const Range xs = taps_within(across, x, 0, input.width);
        taps.columns = xs.size();
        if (taps.rows > 0 && taps.columns > 0) {
          taps.first = input.row(image, down.first(y) + ys.begin * down.dilation) +
                       (across.first(x) + xs.begin * across.dilation) * input.pixel_pitch;
        } else {
          taps.columns = 0;
        }
        body(taps, y, x, output.row(image, y) + x * output.pixel_pitch);
      }
    }
  });
}

}  // namespace

void run(const Workers& workers, const IntegerMaxPool& op) {
  const Index channels = op.output.channels;
  const Byte flip = op.is_signed ? 0x80 : 0;
  with_width<kVectorBytes>(channels, [&](auto width) {
    constexpr int kWidth = decltype(width)::value;
    using Values = typename VectorOf<Byte, kWidth>::Type;
    for_windows(workers, op, [=](const Taps taps, Index, Index, Byte* to) {
      for_stretches<kWidth>(channels, [&](Index channel) {
        Values best{};
        taps.each(channel, [&](const Byte* from) {
          const Values values = load_as<Values>(from) ^ flip;
          best = values > best ? values : best;
        });
        store_as(to + channel, best ^ flip);
      });
    });
  });
}

void run(const Workers& workers, const IntegerAveragePool& op) {
  const Rounding rounding(op.output_encoding);
  const int channels = op.output.channels, flip = op.input_encoding.flip();
  for_windows(workers, op, [&](const Taps taps, Index y, Index x, Byte* to) {
    const Index inside = taps.rows * taps.columns;
    Index count = inside;
    if (op.counts_padding) {
      const Window& window = op.window;
      count = taps_within(window.y, y, -window.y.pad, op.input.height + op.pad_below).size() *
              taps_within(window.x, x, -window.x.pad, op.input.width + op.pad_right).size();
    }
    const float factor = *op.ratio / static_cast<float>(count);
    const auto start = static_cast<std::int32_t>(-inside * op.input_encoding.zero());
    for (int channel = 0; channel < channels; channel += kLanes) {
      const auto lanes = static_cast<int>(min(channels - channel, kLanes));
      IntVec sum = IntVec{} + start;
      taps.each(channel, [&](const Byte* from) { sum += widen_first(from, lanes) ^ flip; });
      rounding.store<1>(to + channel, {to_float(sum) * factor}, lanes);
    }
  });
}

}  // namespace EI_NAMESPACE
