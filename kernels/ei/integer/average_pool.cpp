#include "ei/integer/average_pool.h"

#include <type_traits>

#include "ei/conv/taps.h"
#include "ei/simd/integers.h"

namespace EI_NAMESPACE {

void compute_rows(const IntegerAveragePool& op, int image, Range rows, std::byte*) {
  const Rounding rounding(op.output_encoding);
  const Image<const Byte> input = op.input;
  const WindowAxis down = op.window.y, across = op.window.x;
  const int flip = op.input_encoding.flip();
  const Index row_pitch = input.row_pitch * down.dilation;
  const Index column_pitch = input.pixel_pitch * across.dilation;
  for (auto y = static_cast<int>(rows.begin); y < rows.end; ++y) {
    const Range ys = taps_within(down, y, {0, input.height});
    for (Index x = 0; x < op.output.width; ++x) {
      const Range xs = taps_within(across, x, {0, input.width});
      const Index inside = ys.size() * xs.size();
      Index count = inside;
      if (op.counts_padding) {
        count = taps_within(down, y, {-down.pad, input.height + op.pad_below}).size() *
                taps_within(across, x, {-across.pad, input.width + op.pad_right}).size();
      }
      const float factor = *op.ratio / static_cast<float>(count);
      const Index first = image * input.image_pitch + down.first(y) * input.row_pitch +
                          across.first(x) * input.pixel_pitch;
      Byte* const to = op.output.row(image, y) + x * op.output.pixel_pitch;
      const auto start = static_cast<std::int32_t>(-inside * op.input_encoding.zero());
      const auto pool = [&](auto vectors, int channel, int lanes) EI_INLINE_LAMBDA {
        constexpr int kVectors = decltype(vectors)::value;
        IntVec sums[kVectors];
        EI_UNROLL
        for (IntVec& sum : sums) sum = IntVec{} + start;
        for (Index ky = ys.begin; ky < ys.end; ++ky) {
          for (Index kx = xs.begin; kx < xs.end; ++kx) {
            const Byte* from = input.data + (first + ky * row_pitch + kx * column_pitch + channel);
            EI_UNROLL
            for (int v = 0; v < kVectors; ++v)
              sums[v] += widen_first(from + v * kLanes, lanes) ^ flip;
          }
        }
        Vec means[kVectors];
        EI_UNROLL
        for (int v = 0; v < kVectors; ++v) means[v] = to_float(sums[v]) * factor;
        store_rounded<kVectors>(rounding, to + channel, means, kVectors * lanes);
      };
      int channel = 0;
      for (; channel + kVectorBytes <= input.channels; channel += kVectorBytes) {
        pool(std::integral_constant<int, 4>{}, channel, kLanes);
      }
      for (; channel < input.channels; channel += kLanes) {
        const auto lanes = static_cast<int>(min(input.channels - channel, kLanes));
        pool(std::integral_constant<int, 1>{}, channel, lanes);
      }
    }
  }
}

}  // namespace EI_NAMESPACE
