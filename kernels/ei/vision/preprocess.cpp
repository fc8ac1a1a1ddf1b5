#include "ei/vision/preprocess.h"

#include "ei/vision/resize.h"
#include "ei/vision/store.h"

namespace EI_NAMESPACE {
namespace {

constexpr Index kMaxResizedSide = 1 << 20;

// Halves go to the even side, as in Python, where these recipes were written.
Index round_to_even(double value) {
  const Index below = static_cast<Index>(value);
  const double rest = value - static_cast<double>(below);
  return below + (rest > 0.5 || (rest == 0.5 && below % 2));
}

bool has_bars(Fit fit) { return fit == Fit::letterbox || fit == Fit::corner_letterbox; }

Placement letterbox(const Preprocessing& p, double width, double height) {
  const double across = p.width / width, down = p.height / height;
  const double ratio = across < down ? across : down;
  const auto side = [&](double size) { return size * ratio < 1 ? 1 : round_to_even(size * ratio); };
  if (p.fit == Fit::corner_letterbox) return {side(width), side(height), 0, 0};
  return {side(width), side(height), (p.width - side(width)) / 2, (p.height - side(height)) / 2};
}

Placement crop(const Preprocessing& p, std::int64_t width, std::int64_t height) {
  const std::int64_t least = p.width < p.height ? p.width : p.height;
  const std::int64_t side = p.shorter_side ? p.shorter_side : least;
  std::int64_t cover_width = p.width * side / least, cover_height = p.height * side / least;
  if (cover_width * height >= cover_height * width) {
    cover_height = cover_width * height / width;
  } else {
    cover_width = cover_height * width / height;
  }
  return {static_cast<Index>(cover_width), static_cast<Index>(cover_height),
          -round_to_even(static_cast<double>(cover_width - p.width) / 2),
          -round_to_even(static_cast<double>(cover_height - p.height) / 2)};
}

ResizeAxis visible_part(int source_size, Index resized_size, Index corner, int input_size,
                        Index stride) {
  const Index end = input_size - corner < resized_size ? input_size - corner : resized_size;
  return {source_size, static_cast<int>(resized_size), static_cast<int>(corner < 0 ? -corner : 0),
          static_cast<int>(end), stride};
}

template <class T>
void fill_bars(const Preprocessing& p, const Placement& picture, Index step, const void* stored,
               void* start) {
  const T value = load_as<T>(stored);
  T* const plane = static_cast<T*>(start);
  const auto fill = [&](Index y, Index begin, Index end) {
    for (Index x = begin; x < end; ++x) plane[(y * p.width + x) * step] = value;
  };
  for (Index y = 0; y < p.height; ++y) {
    const bool beside = y >= picture.top && y < picture.top + picture.height;
    fill(y, 0, beside ? picture.left : p.width);
    if (beside) fill(y, picture.left + picture.width, p.width);
  }
}

}  // namespace

Preprocessing for_frame(const Preprocessing& p, int frame_width, int frame_height) {
  const double width = frame_width, height = frame_height;
  const double ratio = p.width / width < p.height / height ? p.width / width : p.height / height;
  const auto side = [&](double frame, int least, int most) {
    const Index covering = (round_to_even(frame * ratio) + p.step - 1) / p.step * p.step;
    return least == 0 ? most : covering > least ? static_cast<int>(covering) : least;
  };
  Preprocessing sized = p;
  sized.width = side(width, p.least_width, p.width);
  sized.height = side(height, p.least_height, p.height);
  sized.least_width = sized.least_height = 0;
  return sized;
}

Placement place(const Preprocessing& p, int frame_width, int frame_height) {
  if (has_bars(p.fit)) return letterbox(p, frame_width, frame_height);
  if (p.fit == Fit::crop) return crop(p, frame_width, frame_height);
  return {p.width, p.height, 0, 0};
}

const char* preprocess(const Preprocessing& p, const Frame& frame, void* input) {
  return preprocess(p, frame, {0, 0, frame.width, frame.height}, input);
}

const char* preprocess(const Preprocessing& ranged, const Frame& frame, const Region& region,
                       void* input) {
  const PixelReader reader(frame, region, ranged.colour == Colour::grey);
  if (reader.fault()) return reader.fault();
  const Preprocessing p = for_frame(ranged, region.width, region.height);
  const Placement picture = place(p, region.width, region.height);
  if (picture.width > kMaxResizedSide || picture.height > kMaxResizedSide) {
    return "the frame is too narrow to be resized and cropped: crop it first";
  }

  const int channels = p.colour == Colour::grey ? 1 : 3;
  const Index step = p.channels_last ? channels : 1;
  const Index plane_size = p.channels_last ? 1 : Index{p.width} * p.height;
  const ResizeAxis x = visible_part(region.width, picture.width, picture.left, p.width, step);
  const ResizeAxis y =
      visible_part(region.height, picture.height, picture.top, p.height, step * p.width);
  const Index corner = (picture.top + y.begin) * y.stride + (picture.left + x.begin) * x.stride;

  ResizeTarget target{};
  target.channels = channels;
  target.element = p.element;
  const Index element_bytes = picture_element_bytes(p.element);
  for (int c = 0; c < channels; ++c) {
    const int colour = p.colour == Colour::bgr ? 2 - c : c;
    target.origin[colour] = static_cast<char*>(input) + (c * plane_size + corner) * element_bytes;
    target.gain[colour] = p.gain[c];
    target.offset[colour] = p.offset[c];
  }
  if (!resize(reader, p.filter, x, y, target)) {
    return "the frame is hundreds of times larger than the model's input: scale it down first";
  }
  for (int c = 0; c < channels && has_bars(p.fit); ++c) {
    const float value = static_cast<float>(p.fill) * p.gain[c] + p.offset[c];
    alignas(16) std::byte stored[16];
    store_values(p.element, stored, 0, 1, VectorOf<float, 4>::Type{value}, 1);
    const auto fill = element_bytes == 4   ? fill_bars<float>
                      : element_bytes == 2 ? fill_bars<Half>
                                           : fill_bars<Byte>;
    fill(p, picture, step, stored, static_cast<char*>(input) + c * plane_size * element_bytes);
  }
  return nullptr;
}

}  // namespace EI_NAMESPACE
