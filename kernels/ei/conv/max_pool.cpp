#include "ei/conv/max_pool.h"

namespace EI_NAMESPACE {
namespace {

// The taps of output `at` that fall inside an axis of `length`.
Range taps_inside(const Slide& slide, Index at, int length) {
  const int first = slide.first(at);
  if (first >= 0 && first + slide.span() <= length) return {0, slide.kernel};
  return {divide_up(larger(-first, 0), slide.dilation),
          smaller(divide_up(larger(length - first, 0), slide.dilation), slide.kernel)};
}

// Raises `count` channels of one output pixel to the largest of `taps` inputs, `pitch` apart.
template <int Vectors>
EI_INLINE void raise(float* to, bool fresh, const float* from, Index pitch, Index taps, int count) {
  Vec best[Vectors];
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    best[v] = fresh ? splat(-__builtin_inff()) : load_first(to + v * kLanes, count);
  }
  for (Index tap = 0; tap < taps; ++tap) {
    EI_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      best[v] = at_least(load_first(from + tap * pitch + v * kLanes, count), best[v]);
    }
  }
  EI_UNROLL
  for (int v = 0; v < Vectors; ++v) store_first(to + v * kLanes, best[v], count);
}

// Takes one input row into one output row. A null `from` stands for a row of padding.
void take_row(const MaxPool2d& op, const float* from, float* to, bool fresh) {
  const Slide slide = op.window.x;
  const int channels = op.output.channels;
  const Index pitch = op.input.pixel_pitch * slide.dilation;
  for (int x = 0; x < op.output.width; ++x) {
    const Range taps = from ? taps_inside(slide, x, op.input.width) : Range{0, 0};
    float* output = to + x * op.output.pixel_pitch;
    const float* input = taps.size() > 0
                             ? from + (slide.first(x) * op.input.pixel_pitch + taps.begin * pitch)
                             : output;
    int c = 0;
    for (; c + 4 * kLanes <= channels; c += 4 * kLanes) {
      raise<4>(output + c, fresh, input + c, pitch, taps.size(), kLanes);
    }
    for (; c < channels; c += kLanes) {
      const auto count = static_cast<int>(smaller(kLanes, channels - c));
      raise<1>(output + c, fresh, input + c, pitch, taps.size(), count);
    }
  }
}

}  // namespace

void compute_rows(const MaxPool2d& op, int image, Range rows, std::byte*) {
  const Slide& slide = op.window.y;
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
