#include "ei/conv/max_pool.h"

namespace EI_NAMESPACE {
namespace {

// The taps of output `at` that fall inside an axis of `length`.
Range taps_inside(const WindowAxis& slide, Index at, int length) {
  const int first = slide.first(at);
  if (first >= 0 && first + slide.span() <= length) return {0, slide.kernel};
  return {divide_up(max(-first, 0), slide.dilation),
          min(divide_up(max(length - first, 0), slide.dilation), slide.kernel)};
}

// Output pixels whose windows are alike, and the input row that they take in. Pitches count floats.
struct Span {
  const float* from;
  float* to;
  Index pixels, taps;
  Index from_pitch, tap_pitch, to_pitch;
  bool fresh;
};

template <int Vectors>
EI_INLINE void raise(const Span& span, int channel, int lanes) {
  for (Index x = 0; x < span.pixels; ++x) {
    float* to = span.to + x * span.to_pitch + channel;
    Vec best[Vectors];
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      best[v] = span.fresh ? splat(-__builtin_inff()) : load_first(to + v * kLanes, lanes);
    }
    for (Index tap = 0; tap < span.taps; ++tap) {
      const float* from = span.from + x * span.from_pitch + tap * span.tap_pitch + channel;
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v)
        best[v] = at_least(load_first(from + v * kLanes, lanes), best[v]);
    }
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) store_first(to + v * kLanes, best[v], lanes);
  }
}

// Takes one input row into one output row. A null `from` stands for a row of padding.
void take_row(const MaxPool2d& op, const float* from, float* to, bool fresh) {
  const WindowAxis slide = op.window.x;
  const int channels = op.output.channels;
  const Index pitch = op.input.pixel_pitch;
  const Index whole_end =
      min((op.input.width + slide.pad - slide.span()) / slide.stride + 1, op.output.width);
  for (Index x = 0; x < op.output.width;) {
    const Range taps = from ? taps_inside(slide, x, op.input.width) : Range{0, 0};
    Span span{};
    span.pixels = taps.size() == slide.kernel ? whole_end - x : 1;
    span.taps = taps.size();
    if (span.taps > 0) span.from = from + (slide.first(x) + taps.begin * slide.dilation) * pitch;
    span.to = to + x * op.output.pixel_pitch;
    span.from_pitch = pitch * slide.stride;
    span.tap_pitch = pitch * slide.dilation;
    span.to_pitch = op.output.pixel_pitch;
    span.fresh = fresh;
    int c = 0;
    for (; c + 4 * kLanes <= channels; c += 4 * kLanes) raise<4>(span, c, kLanes);
    for (; c + kLanes <= channels; c += kLanes) raise<1>(span, c, kLanes);
    if (c < channels) raise<1>(span, c, channels - c);
    x += span.pixels;
  }
}

}  // namespace

void compute_rows(const MaxPool2d& op, int image, Range rows, std::byte*) {
  const WindowAxis& slide = op.window.y;
  for (auto y = static_cast<int>(rows.begin); y < rows.end; ++y) {
    const Range taps = taps_inside(slide, y, op.input.height);
    float* to = op.output.row(image, y);
    if (taps.size() <= 0) take_row(op, nullptr, to, true);
    for (auto tap = static_cast<int>(taps.begin); tap < taps.end; ++tap) {
      take_row(op, op.input.row(image, slide.first(y) + tap * slide.dilation), to,
               tap == taps.begin);
    }
  }
}

void run(const Workers& workers, const MaxPool2d& op) { run_by_rows(workers, op); }

}  // namespace EI_NAMESPACE
