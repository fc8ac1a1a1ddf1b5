#include "ei/conv/depthwise.h"

#include "ei/conv/sum.h"

namespace EI_NAMESPACE {
namespace {

// Any window, and any number of channels.
void any_row(const DepthwiseConv& op, int image, int y) {
  const Window& window = op.window;
  const auto count = static_cast<int>(smaller(op.output.channels, kLanes));
  const Vec low = op.epilogue.low(), high = op.epilogue.high();
  const float* weights = op.weights;
  for_vectors(static_cast<int>(larger(op.output.channels, kLanes)), [&](Index channel) {
    for (int x = 0; x < op.output.width; ++x) {
      Sum sum;
      sum.start(load(weights));
      for (int ky = 0; ky < window.y.kernel; ++ky) {
        const int input_y = window.y.first(y) + ky * window.y.dilation;
        if (!op.input.has_row(input_y)) continue;
        const float* row = op.input.row(image, input_y) + channel;
        for (int kx = 0; kx < window.x.kernel; ++kx) {
          const int input_x = window.x.first(x) + kx * window.x.dilation;
          if (!op.input.has_column(input_x)) continue;
          sum.add(load_first(row + input_x * op.input.pixel_pitch, count),
                  load(weights + (1 + ky * window.x.kernel + kx) * kLanes));
        }
      }
      store_first(op.output.row(image, y) + x * op.output.pixel_pitch + channel,
                  clamp(sum.value, low, high), count);
    }
    weights += (1 + window.y.kernel * window.x.kernel) * kLanes;
  });
}

// Walks along a row, loading each input column once and adding it to every output that it
// belongs to. One of those outputs is complete after each step of Stride columns.
template <int Kernel, int Stride>
void sliding_row(const DepthwiseConv& op, int image, int y) {
  constexpr int kOpen = (Kernel + Stride - 1) / Stride;
  const InputImage& input = op.input;
  const Index input_pitch = input.pixel_pitch, output_pitch = op.output.pixel_pitch;
  const Index pad = op.window.x.pad, input_width = input.width;
  const Index steps = op.output.width + kOpen - 1;
  // Between these steps every column is inside the image and an output is stored.
  const Index plain_begin = smaller(larger(kOpen - 1, divide_up(pad, Stride)), steps);
  const Index plain_end = larger(smaller((input_width + pad) / Stride, steps), plain_begin);

  // A row of the padding is one pixel of zeros, with no pitch.
  const float* rows[Kernel];
  Index pitches[Kernel];
  for (int ky = 0; ky < Kernel; ++ky) {
    const int input_y = op.window.y.first(y) + ky;
    rows[ky] = input.has_row(input_y) ? input.row(image, input_y) : op.zeros;
    pitches[ky] = input.has_row(input_y) ? input_pitch : 0;
  }
  float* const output_row = op.output.row(image, y);
  const Vec low = op.epilogue.low(), high = op.epilogue.high();
  const float* weights = op.weights;

  for_vectors(op.output.channels, [&](Index channel) {
    const Vec bias = load(weights);
    Vec taps[Kernel * Kernel];
    EI_UNROLL
    for (int i = 0; i < Kernel * Kernel; ++i) taps[i] = load(weights + (1 + i) * kLanes);
    weights += (1 + Kernel * Kernel) * kLanes;
    const float* from[Kernel];
    EI_UNROLL
    for (int ky = 0; ky < Kernel; ++ky) from[ky] = rows[ky] + channel;
    float* to = output_row + channel;
    Vec sums[kOpen];  // sums[age] is the output that began `age` steps ago.
    EI_UNROLL
    for (int age = 0; age < kOpen; ++age) sums[age] = bias;

    const auto step = [&](Index at, bool checked) __attribute__((always_inline)) {
      EI_UNROLL
      for (int column = 0; column < Stride; ++column) {
        const Index x = at * Stride + column - pad;
        if (checked && (x < 0 || x >= input_width)) continue;
        EI_UNROLL
        for (int ky = 0; ky < Kernel; ++ky) {
          const Vec value = load(from[ky]);
          from[ky] += pitches[ky];
          EI_UNROLL
          for (int kx = column; kx < Kernel; kx += Stride) {
            sums[kx / Stride] = fma(value, taps[ky * Kernel + kx], sums[kx / Stride]);
          }
        }
      }
      if (!checked || at >= kOpen - 1) {
        store(to, clamp(sums[kOpen - 1], low, high));
        to += output_pitch;
      }
      EI_UNROLL
      for (int age = kOpen - 1; age > 0; --age) sums[age] = sums[age - 1];
      sums[0] = bias;
    };
    Index at = 0;
    for (; at < plain_begin; ++at) step(at, true);
    for (; at < plain_end; ++at) step(at, false);
    for (; at < steps; ++at) step(at, true);
  });
}

using RowKernel = void (*)(const DepthwiseConv&, int, int);

RowKernel row_kernel(const DepthwiseConv& op) {
  const Slide &y = op.window.y, &x = op.window.x;
  const bool slides = !kCompensated && op.output.channels >= kLanes && y.kernel == x.kernel &&
                      y.dilation == 1 && x.dilation == 1 && x.stride <= 2;
  if (slides && x.kernel == 3) return x.stride == 1 ? sliding_row<3, 1> : sliding_row<3, 2>;
  if (slides && x.kernel == 5) return x.stride == 1 ? sliding_row<5, 1> : sliding_row<5, 2>;
  if (slides && x.kernel == 7 && x.stride == 1) return sliding_row<7, 1>;
  return any_row;
}

}  // namespace

void compute_rows(const DepthwiseConv& op, int image, Range rows, std::byte*) {
  const RowKernel kernel = row_kernel(op);
  for (auto y = static_cast<int>(rows.begin); y < rows.end; ++y) {
    kernel(op, image, y);
    op.epilogue.finish_row(op.output, image, y);
  }
}

void run(const Workers& workers, const DepthwiseConv& op) { run_by_rows(workers, op); }

}  // namespace EI_NAMESPACE
