#include "ei/conv/depthwise.h"

#include "ei/gemm/writer.h"
#include "ei/simd/sum.h"

namespace EI_NAMESPACE {
namespace {

struct NoClip {
  explicit NoClip(const Epilogue&) {}

  template <class Vector>
  EI_INLINE Vector operator()(Vector value) const {
    return value;
  }
};

// Any window, and any number of channels.
template <class T>
void any_row(const DepthwiseConv<T>& op, int image, int y) {
  constexpr int kWidth = kLanesOf<T>;
  const Window& window = op.window;
  const auto count = static_cast<int>(min(op.output.channels, kWidth));
  const Clip<T> clip(op.epilogue);
  const T* weights = op.weights;
  for_vectors<kWidth>(max(op.output.channels, kWidth), [&](Index channel) {
    for (int x = 0; x < op.output.width; ++x) {
      SumFor<T> sum = load(weights);
      for (int ky = 0; ky < window.y.kernel; ++ky) {
        const int input_y = window.y.first(y) + ky * window.y.dilation;
        if (!op.input.has_row(input_y)) continue;
        const T* row = op.input.row(image, input_y) + channel;
        for (int kx = 0; kx < window.x.kernel; ++kx) {
          const int input_x = window.x.first(x) + kx * window.x.dilation;
          if (!op.input.has_column(input_x)) continue;
          add_product(sum, load_first(row + input_x * op.input.pixel_pitch, count),
                      load(weights + (1 + ky * window.x.kernel + kx) * kWidth));
        }
      }
      store_first(op.output.row(image, y) + x * op.output.pixel_pitch + channel, clip(sum), count);
    }
    weights += (1 + window.y.kernel * window.x.kernel) * kWidth;
  });
}

// One output row's share of the input. A row of the padding is one pixel of zeros, with no pitch.
template <class T, int Kernel>
struct Row {
  const T* inputs[Kernel];
  Index input_pitches[Kernel];
  T* output;
  Index output_pitch;
  Index pad, input_width;
  // Between the first two, every column of a step is inside the image and an output is stored.
  Index plain_begin, plain_end, steps;
};

// Walks along a row, loading each input column once and adding it to every output that it
// belongs to. One of those outputs is complete after each step of Stride columns.
template <int Stride, int Vectors, class T, int Kernel, class Clip>
EI_INLINE void walk(const Row<T, Kernel>& row, Index channel, const T* weights, Clip clip,
                    int lanes = kLanesOf<T>) {
  using Vector = VectorFor<T>;
  constexpr int kWidth = kLanesOf<T>;
  constexpr int kOpen = (Kernel + Stride - 1) / Stride;
  constexpr int kTaps = Kernel * Kernel;
  // Loading the bias for each output spares the vector pipes a copy.
  const T* bias = weights;
  Vector taps[Vectors][kTaps];
  Vector sums[Vectors][kOpen];  // By how many steps ago the output began.
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v, weights += (1 + kTaps) * kWidth) {
    EI_UNROLL
    for (int i = 0; i < kTaps; ++i) taps[v][i] = load(weights + (1 + i) * kWidth);
    EI_UNROLL
    for (int age = 0; age < kOpen; ++age) sums[v][age] = load(weights);
  }
  const T* from[Kernel];
  EI_UNROLL
  for (int ky = 0; ky < Kernel; ++ky) from[ky] = row.inputs[ky] + channel;
  T* to = row.output + channel;

  const auto step = [&](Index at, bool checked) EI_INLINE_LAMBDA {
    bias = reloaded(bias);
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      EI_UNROLL
      for (int age = kOpen - 1; age > 0; --age) sums[v][age] = sums[v][age - 1];
      sums[v][0] = load(bias + v * (1 + kTaps) * kWidth);
    }
    EI_UNROLL
    for (int column = 0; column < Stride; ++column) {
      const Index x = at * Stride + column - row.pad;
      if (checked && (x < 0 || x >= row.input_width)) continue;
      EI_UNROLL
      for (int ky = 0; ky < Kernel; ++ky) {
        EI_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          const Vector value = load_first(from[ky] + v * kWidth, lanes);
          EI_UNROLL
          for (int kx = column; kx < Kernel; kx += Stride) {
            sums[v][kx / Stride] = fma(value, taps[v][ky * Kernel + kx], sums[v][kx / Stride]);
          }
        }
        from[ky] += row.input_pitches[ky];
      }
    }
    if (!checked || at >= kOpen - 1) {
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        store_first(to + v * kWidth, clip(sums[v][kOpen - 1]), lanes);
      }
      to += row.output_pitch;
    }
  };
  // After kOpen steps the sums are back in their registers, so unrolled they never move.
  constexpr int kUnrolled = Kernel == 3 ? kOpen : 1;
  Index at = 0;
  for (; at < row.plain_begin; ++at) step(at, true);
  for (; at + kUnrolled <= row.plain_end; at += kUnrolled) {
    EI_UNROLL
    for (int i = 0; i < kUnrolled; ++i) step(at + i, false);
  }
  for (; at < row.steps; ++at) step(at, true);
}

template <class T, int Kernel, int Stride, class Clip>
void square_row(const DepthwiseConv<T>& op, int image, int y) {
  constexpr int kWidth = kLanesOf<T>;
  constexpr int kOpen = (Kernel + Stride - 1) / Stride;
  const Image<const T>& input = op.input;
  Row<T, Kernel> row;
  EI_UNROLL
  for (int ky = 0; ky < Kernel; ++ky) {
    const int input_y = op.window.y.first(y) + ky;
    row.inputs[ky] = input.has_row(input_y) ? input.row(image, input_y) : op.padding;
    row.input_pitches[ky] = input.has_row(input_y) ? input.pixel_pitch : 0;
  }
  row.output = op.output.row(image, y);
  row.output_pitch = op.output.pixel_pitch;
  row.pad = op.window.x.pad;
  row.input_width = input.width;
  row.steps = op.output.width + kOpen - 1;
  row.plain_begin = min(max(kOpen - 1, divide_up(row.pad, Stride)), row.steps);
  row.plain_end = min((input.width + row.pad) / Stride, row.steps);

  const Clip clip(op.epilogue);
  const Index channels = op.output.channels;
  const T* const weights = op.weights;
  constexpr int kPerChannel = 1 + Kernel * Kernel;
  if constexpr (Kernel == 3 && Stride == 1) {
    if (channels < kWidth) return walk<1, 1>(row, 0, weights, clip, static_cast<int>(channels));
  }
  Index channel = 0;
  if constexpr (Kernel == 3 && kVectorRegisters >= 32) {
    for (; channel + 2 * kWidth <= channels; channel += 2 * kWidth) {
      walk<Stride, 2>(row, channel, weights + channel * kPerChannel, clip);
    }
  }
  for (; channel < channels; channel += kWidth) {
    walk<Stride, 1>(row, min(channel, channels - kWidth), weights + channel * kPerChannel, clip);
  }
}

template <class Clip, class T>
auto row_kernel(const DepthwiseConv<T>& op) {
  const WindowAxis &y = op.window.y, &x = op.window.x;
  const bool square = !kCompensated && y.kernel == x.kernel && y.dilation == 1 && x.dilation == 1;
  if (square && x.kernel == 3 && x.stride == 1) return square_row<T, 3, 1, Clip>;
  const bool usual = square && op.output.channels >= kLanesOf<T> && x.stride <= 2;
  if (usual && x.kernel == 3) return square_row<T, 3, 2, Clip>;
  if (usual && x.kernel == 5)
    return x.stride == 1 ? square_row<T, 5, 1, Clip> : square_row<T, 5, 2, Clip>;
  if (usual && x.kernel == 7 && x.stride == 1) return square_row<T, 7, 1, Clip>;
  return any_row<T>;
}

}  // namespace

template <class T>
void compute_rows(const DepthwiseConv<T>& op, int image, Range rows, std::byte*) {
  auto kernel = row_kernel<Clip<T>>(op);
  // The whole clip is a quarter of a half-precision row's work.
  if constexpr (std::is_same_v<T, Half>) {
    if (!op.epilogue.may_overflow()) kernel = row_kernel<Clip<T, false>>(op);
    if (!op.epilogue.clamps()) kernel = row_kernel<NoClip>(op);
  }
  for (auto y = static_cast<int>(rows.begin); y < rows.end; ++y) {
    kernel(op, image, y);
    if (op.epilogue.needs_finish()) finish_row(finish<T>, op.epilogue, op.output, image, y);
  }
}

template void compute_rows(const DepthwiseConv<float>&, int, Range, std::byte*);
#if defined(EI_HAS_HALF_ARITHMETIC)
template void compute_rows(const DepthwiseConv<Half>&, int, Range, std::byte*);
#endif

}  // namespace EI_NAMESPACE
