#include "ei/ops/conv_nd.h"

#include "ei/ops/fold.h"

namespace EI_NAMESPACE {
namespace {

// The input position that a tap joins to an output position, or -1.
Index source(const ConvNd& op, int axis, Index output, Index tap) {
  const WindowNd& window = op.window;
  Index position = window.start(axis, output) + tap * window.axes[axis].dilation;
  if (op.transposed) {
    const Index spread = output + window.axes[axis].pad - tap * window.axes[axis].dilation;
    position = spread % window.axes[axis].stride == 0 ? spread / window.axes[axis].stride : -1;
  }
  return position >= 0 && position < window.input_size[axis] ? position : -1;
}

// Calls body(pixel, weight_offset) for each tap that falls on the input.
template <class Body>
EI_INLINE void for_each_source(const ConvNd& op, Index image, const Position& at,
                               const Body& body) {
  const auto& axes = op.window.axes;
  const Position kernel = {axes[0].kernel, axes[1].kernel, axes[2].kernel};
  Position from;
  for (Index z = 0; z < kernel[0]; ++z) {
    if ((from[0] = source(op, 0, at[0], z)) < 0) continue;
    for (Index y = 0; y < kernel[1]; ++y) {
      if ((from[1] = source(op, 1, at[1], y)) < 0) continue;
      for (Index x = 0; x < kernel[2]; ++x) {
        if ((from[2] = source(op, 2, at[2], x)) < 0) continue;
        const Index tap = (z * kernel[1] + y) * kernel[2] + x;
        body(op.input + op.window.input_offset(image, from), tap * op.group_inputs);
      }
    }
  }
}

// Output channels `first` to first + Filters, all of one group, at one pixel.
template <int Filters>
void convolve(const ConvNd& op, Index image, const Position& at, Index first, float* output) {
  const Index filter_size = op.window.taps() * op.group_inputs;
  const Index first_input = first / op.group_outputs * op.group_inputs;
  Vec sums[Filters] = {};
  for_each_source(op, image, at, [&](const float* pixel, Index offset) {
    const float* weights = op.weights + first * filter_size + offset;
    for_each_vector(op.group_inputs, [&](Index channel, int count) {
      const Vec value = load_first(pixel + first_input + channel, count);
      EI_UNROLL
      for (int i = 0; i < Filters; ++i) {
        sums[i] = fma(value, load_first(weights + i * filter_size + channel, count), sums[i]);
      }
    });
  });
  for (int i = 0; i < Filters; ++i) output[first + i] = fold_lanes<SumFold>(sums[i]);
}

}  // namespace

void run(const Workers& workers, const ConvNd& op) {
  constexpr int kFilters = 8;
  const Index cost = op.groups * op.group_outputs * op.group_inputs * op.window.taps();
  for_each_pixel(workers, op.window, cost, [&](Index image, const Position& at, Index offset) {
    for (Index group = 0; group < op.groups; ++group) {
      Index channel = group * op.group_outputs;
      const Index end = channel + op.group_outputs;
      for (; channel + kFilters <= end; channel += kFilters) {
        convolve<kFilters>(op, image, at, channel, op.output + offset);
      }
      for (; channel < end; ++channel) convolve<1>(op, image, at, channel, op.output + offset);
    }
  });
}

}  // namespace EI_NAMESPACE
