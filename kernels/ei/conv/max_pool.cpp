#include "ei/conv/max_pool.h"

#include <limits>

#include "ei/conv/taps.h"
#include "ei/simd/simd.h"

namespace EI_NAMESPACE {
namespace {

// Output pixels whose windows are alike, and the input row that they take in. Pitches count bytes.
struct Span {
  const std::byte* from;
  std::byte* to;
  Index pixels, taps;
  Index from_pitch, tap_pitch, to_pitch;
  bool fresh;
};

template <class Vector>
EI_INLINE Vector greater(Vector value, Vector best) {
  if constexpr (sizeof(LaneOf<Vector>) > 1) {
    // A narrow vector is widened, to treat NaN as a whole one does.
    VectorFor<std::conditional_t<sizeof(LaneOf<Vector>) == 4, float, Half>> wide[2] = {};
    store_as(&wide[0], value);
    store_as(&wide[1], best);
    wide[0] = at_least(wide[0], wide[1]);
    return load_as<Vector>(&wide[0]);
  } else {
    return value < best ? best : value;
  }
}

template <class Vector, int Count>
EI_INLINE void raise(const Span span, Index offset) {
  using Lane = LaneOf<Vector>;
  const Vector lowest = splat_as<Vector>(
      std::is_integral_v<Lane> ? float{std::numeric_limits<Lane>::min()} : -__builtin_inff());
  for (Index x = 0; x < span.pixels; ++x) {
    std::byte* to = span.to + x * span.to_pitch + offset;
    Vector best[Count];
    EI_UNROLL
    for (int v = 0; v < Count; ++v) {
      best[v] = span.fresh ? lowest : load_as<Vector>(to + v * sizeof(Vector));
    }
    for (Index tap = 0; tap < span.taps; ++tap) {
      const std::byte* from = span.from + x * span.from_pitch + tap * span.tap_pitch + offset;
      EI_UNROLL
      for (int v = 0; v < Count; ++v) {
        best[v] = greater(load_as<Vector>(from + v * sizeof(Vector)), best[v]);
      }
    }
    EI_UNROLL
    for (int v = 0; v < Count; ++v) store_as(to + v * sizeof(Vector), best[v]);
  }
}

// Vectors may overlap, since taking a maximum twice changes nothing.
template <class Lane>
void raise_channels(const Span& span, Index channels) {
  with_width<kLanesOf<Lane>>(channels, [&](auto width) {
    using Vector = typename VectorOf<Lane, decltype(width)::value>::Type;
    Index c = 0;
    if constexpr (sizeof(Vector) == kVectorBytes) {
      for (; c + 4 * width <= channels; c += 4 * width) raise<Vector, 4>(span, c * sizeof(Lane));
    }
    for (; c < channels; c += width)
      raise<Vector, 1>(span, min(c, channels - width) * sizeof(Lane));
  });
}

struct Pool {
  AnyInput input;
  AnyOutput output;
  Window window;
  void (*raise_channels)(const Span&, Index);
};

// Takes one input row into one output row. A null `from` stands for a row of padding.
void take_row(const Pool& op, const std::byte* from, std::byte* to, bool fresh) {
  const WindowAxis axis = op.window.x;
  const Index pitch = op.input.pixel_pitch;
  const Index whole_end =
      min((op.input.width + axis.pad - axis.span()) / axis.stride + 1, op.output.width);
  for (Index x = 0; x < op.output.width;) {
    const Range taps = from ? taps_within(axis, x, {0, op.input.width}) : Range{0, 0};
    Span span{};
    span.pixels = taps.size() == axis.kernel ? whole_end - x : 1;
    span.taps = taps.size();
    if (span.taps > 0) span.from = from + (axis.first(x) + taps.begin * axis.dilation) * pitch;
    span.to = to + x * op.output.pixel_pitch;
    span.from_pitch = pitch * axis.stride;
    span.tap_pitch = pitch * axis.dilation;
    span.to_pitch = op.output.pixel_pitch;
    span.fresh = fresh;
    op.raise_channels(span, op.output.channels);
    x += span.pixels;
  }
}

void pool_rows(const Pool& op, int image, Range rows) {
  const WindowAxis& axis = op.window.y;
  for (auto y = static_cast<int>(rows.begin); y < rows.end; ++y) {
    const Range taps = taps_within(axis, y, {0, op.input.height});
    std::byte* to = op.output.row(image, y);
    if (taps.size() <= 0) take_row(op, nullptr, to, true);
    for (auto tap = static_cast<int>(taps.begin); tap < taps.end; ++tap) {
      take_row(op, op.input.row(image, axis.first(y) + tap * axis.dilation), to, tap == taps.begin);
    }
  }
}

}  // namespace

template <class T>
void compute_rows(const MaxPool2d<T>& op, int image, Range rows, std::byte*) {
  Pool pool{op.input, op.output, op.window, nullptr};
  if constexpr (std::is_same_v<T, Byte>) {
    pool.raise_channels = op.is_signed ? raise_channels<std::int8_t> : raise_channels<Byte>;
  } else {
    pool.raise_channels = raise_channels<LaneOf<VectorFor<T>>>;
  }
  pool_rows(pool, image, rows);
}

template void compute_rows(const MaxPool2d<float>&, int, Range, std::byte*);
#if defined(EI_HAS_HALF_ARITHMETIC)
template void compute_rows(const MaxPool2d<Half>&, int, Range, std::byte*);
#endif
template void compute_rows(const MaxPool2d<Byte>&, int, Range, std::byte*);

}  // namespace EI_NAMESPACE
