#include "ei/vision/pixels.h"

namespace EI_NAMESPACE {
namespace {

using Byte = std::uint8_t;
using Rows = const Byte* [kLevelLanes];

template <class At>
EI_INLINE Levels gather(const At& at) {
  Levels value{};
  EI_UNROLL
  for (int lane = 0; lane < kLevelLanes; ++lane) value[lane] = at(lane);
  return value;
}

// `kCount` consecutive bytes of each row, fetched a word at a time.
template <int kCount>
struct Bytes {
  static constexpr int kWord = kCount < 4 ? kCount : 4;
  Levels words[kCount / kWord];

  EI_INLINE Bytes(const Rows& rows, int offset) {
    EI_UNROLL
    for (int index = 0; index < kCount / kWord; ++index) {
      words[index] = gather([&](int lane) {
        std::int32_t word = 0;
        std::memcpy(&word, rows[lane] + offset + index * kWord, kWord);
        return word;
      });
    }
  }

  EI_INLINE Levels operator[](int index) const {
    return (words[index / kWord] >> (index % kWord * 8)) & 255;
  }
};

// Four pixels from an even x. `rows` has each component's rows.
template <PixelFormat kFormat>
EI_INLINE void read_four(const Rows* rows, int x, Pixels* to) {
  if constexpr (kFormat == PixelFormat::grey) {
    const Bytes<4> levels(rows[0], x);
    EI_UNROLL
    for (int n = 0; n < 4; ++n) to[n].channel[0] = levels[n];
  } else if constexpr (kFormat == PixelFormat::nv12) {
    const Bytes<4> y(rows[0], x), uv(rows[1], x);
    EI_UNROLL
    for (int n = 0; n < 4; ++n) to[n] = {{y[n], uv[n & 2], uv[n | 1]}};
  } else if constexpr (kFormat == PixelFormat::i420) {
    const Bytes<4> y(rows[0], x);
    const Bytes<2> u(rows[1], x / 2), v(rows[2], x / 2);
    EI_UNROLL
    for (int n = 0; n < 4; ++n) to[n] = {{y[n], u[n / 2], v[n / 2]}};
  } else if constexpr (kFormat == PixelFormat::yuyv) {
    const Bytes<8> yuyv(rows[0], 2 * x);
    EI_UNROLL
    for (int n = 0; n < 4; ++n) to[n] = {{yuyv[2 * n], yuyv[n / 2 * 4 + 1], yuyv[n / 2 * 4 + 3]}};
  } else {
    constexpr int kStep = kFormat == PixelFormat::rgb || kFormat == PixelFormat::bgr ? 3 : 4;
    constexpr int kRed = kFormat == PixelFormat::rgb || kFormat == PixelFormat::rgba ? 0 : 2;
    constexpr int kSkipped = kFormat == PixelFormat::xbgr;
    const Bytes<4 * kStep> bytes(rows[kRed], kStep * x - kSkipped);
    EI_UNROLL
    for (int n = 0; n < 4; ++n) {
      const int at = n * kStep + kSkipped;
      to[n] = {{bytes[at + kRed], bytes[at + 1], bytes[at + 2 - kRed]}};
    }
  }
}

template <PixelFormat kFormat>
void read_fours(const Rows* rows, int first, int count, Pixels* to) {
  for (int n = 0; n < count; n += 4) read_four<kFormat>(rows, first + n, to + n);
}

// In the order of PixelFormat.
constexpr void (*kReadFours[])(const Rows*, int, int, Pixels*) = {
    read_fours<PixelFormat::rgb>,  read_fours<PixelFormat::bgr>,  read_fours<PixelFormat::rgba>,
    read_fours<PixelFormat::bgra>, read_fours<PixelFormat::grey>, read_fours<PixelFormat::nv12>,
    read_fours<PixelFormat::i420>, read_fours<PixelFormat::yuyv>, read_fours<PixelFormat::grey>,
    read_fours<PixelFormat::xbgr>};
constexpr int kBytesPerPixel[] = {3, 3, 4, 4, 1, 1, 1, 2, 1, 4};

// Factors in units of 1/65536.
struct YuvMatrix {
  int black, luma, red_v, green_u, green_v, blue_u;
};

// From the shares of red and blue in luma, which define an encoding.
constexpr YuvMatrix yuv_matrix(double red, double blue, bool full_range) {
  const double chroma = 2 * (full_range ? 1.0 : 255.0 / 224), green = 1 - red - blue;
  const auto fixed = [](double factor) { return static_cast<int>(factor * 65536 + 0.5); };
  return {full_range ? 0 : 16,
          fixed(full_range ? 1.0 : 255.0 / 219),
          fixed(chroma * (1 - red)),
          fixed(chroma * (1 - blue) * blue / green),
          fixed(chroma * (1 - red) * red / green),
          fixed(chroma * (1 - blue))};
}

// In the order of YuvEncoding.
constexpr YuvMatrix kYuvMatrices[] = {yuv_matrix(0.299, 0.114, false),
                                      yuv_matrix(0.2126, 0.0722, false),
                                      yuv_matrix(0.299, 0.114, true)};

void yuv_to_rgb(const YuvMatrix matrix, Pixels* pixels, int count) {
  for (int n = 0; n < count; ++n) {
    Levels* channel = pixels[n].channel;
    const Levels y = (channel[0] - matrix.black) * matrix.luma + 32768;
    const Levels u = channel[1] - 128, v = channel[2] - 128;
    channel[0] = clamp_to_byte((y + v * matrix.red_v) >> 16);
    channel[1] = clamp_to_byte((y - u * matrix.green_u - v * matrix.green_v) >> 16);
    channel[2] = clamp_to_byte((y + u * matrix.blue_u) >> 16);
  }
}

void palette_to_rgb(const Frame& frame, Pixels* pixels, int count) {
  for (int n = 0; n < count; ++n) {
    const Levels index = pixels[n].channel[0];
    const Levels entry = gather([&](int lane) {
      std::int32_t word = 0;
      if (index[lane] < frame.palette_size) std::memcpy(&word, frame.palette + 4 * index[lane], 4);
      return word;
    });
    pixels[n] = {{(entry >> 16) & 255, (entry >> 8) & 255, entry & 255}};
  }
}

// ITU-R 601 luma, rounded as Pillow rounds it.
void rgb_to_grey(Pixels* pixels, int count) {
  for (int n = 0; n < count; ++n) {
    Levels* channel = pixels[n].channel;
    channel[0] = (channel[0] * 19595 + channel[1] * 38470 + channel[2] * 7471 + 32768) >> 16;
  }
}

bool holds_row(Index stride, Index row_bytes) {
  return stride >= row_bytes || stride <= -row_bytes;
}

}  // namespace

PixelReader::PixelReader(const Frame& frame, const Region& region, bool to_grey)
    : frame_(frame), left_(region.left), top_(region.top), to_grey_(to_grey) {
  fault_ = locate_components();
}

const char* PixelReader::locate_components() {
  const Byte* pixels = frame_.pixels;
  const PixelFormat format = frame_.format;
  if (!pixels) return "the frame's pixels are null";
  if (const char* fault = size_fault(frame_.width, frame_.height)) return fault;
  if (format < PixelFormat::rgb || format > PixelFormat::xbgr) return "unknown pixel format";
  if (frame_.encoding < YuvEncoding::bt601 || frame_.encoding > YuvEncoding::jpeg) {
    return "unknown YUV encoding";
  }
  if (format == PixelFormat::palette && !frame_.palette) return "the frame's palette is null";

  const int step = kBytesPerPixel[static_cast<int>(format)];
  const Index row_bytes = round_up(frame_.width, format == PixelFormat::yuyv ? 2 : 1) * step;
  const Index stride = frame_.stride ? frame_.stride : row_bytes;
  if (!holds_row(stride, row_bytes)) {
    return "the frame's stride is shorter than a row: give it in bytes, not pixels";
  }

  components_[0] = {pixels, stride, step, 0, 0};
  if (format == PixelFormat::nv12 || format == PixelFormat::i420) {
    return locate_chroma_planes(stride);
  }
  if (step == 1) {
    component_count_ = 1;
  } else if (format == PixelFormat::yuyv) {
    components_[1] = {pixels + 1, stride, 4, 1, 0};
    components_[2] = {pixels + 3, stride, 4, 1, 0};
  } else {
    const bool reversed = format != PixelFormat::rgb && format != PixelFormat::rgba;
    if (format == PixelFormat::xbgr) ++pixels;
    for (int c = 0; c < 3; ++c)
      components_[c] = {pixels + (reversed ? 2 - c : c), stride, step, 0, 0};
  }
  return nullptr;
}

const char* PixelReader::locate_chroma_planes(Index stride) {
  const bool interleaved = frame_.format == PixelFormat::nv12;
  const int step = interleaved ? 2 : 1;
  const Byte *u = frame_.chroma[0], *v = frame_.chroma[1];
  Index chroma_stride = frame_.chroma_stride;
  if ((stride < 0 || chroma_stride < 0) && !(u && chroma_stride && (interleaved || v))) {
    return "a bottom-up YUV frame must give its chroma planes and their stride";
  }
  const Index row_bytes = divide_up(frame_.width, 2) * step;
  if (!chroma_stride) chroma_stride = interleaved ? stride : divide_up(stride, 2);
  if (!frame_.chroma_stride && chroma_stride < row_bytes) chroma_stride = row_bytes;
  if (!holds_row(chroma_stride, row_bytes))
    return "the frame's chroma stride is shorter than a row";

  if (!u) u = frame_.pixels + stride * frame_.height;
  if (interleaved) v = u + 1;
  if (!v) v = u + chroma_stride * divide_up(frame_.height, 2);
  components_[1] = {u, chroma_stride, step, 1, 1};
  components_[2] = {v, chroma_stride, step, 1, 1};
  return nullptr;
}

void PixelReader::read_along_rows(const int* rows, int first, int count, Pixels* to) const {
  first += left_;
  Rows starts[3];
  for (int c = 0; c < component_count_; ++c) {
    for (int lane = 0; lane < kLevelLanes; ++lane) {
      starts[c][lane] = components_[c].row(top_ + rows[lane]);
    }
  }
  const auto read_one = [&](int n) {
    for (int c = 0; c < component_count_; ++c) {
      const int offset = components_[c].offset(first + n);
      to[n].channel[c] = gather([&](int lane) { return starts[c][lane][offset]; });
    }
  };
  int done = 0;
  if (first % 2) read_one(done++);
  const int bulk = (count - done) / 4 * 4;
  kReadFours[static_cast<int>(frame_.format)](starts, first + done, bulk, to + done);
  for (done += bulk; done < count; ++done) read_one(done);
  convert(to, count);
}

void PixelReader::read_down_columns(const int* columns, int first, int count, Pixels* to) const {
  for (int c = 0; c < component_count_; ++c) {
    const Component component = components_[c];
    int offsets[kLevelLanes];
    for (int lane = 0; lane < kLevelLanes; ++lane) {
      offsets[lane] = component.offset(left_ + columns[lane]);
    }
    for (int n = 0; n < count; ++n) {
      const Byte* row = component.row(top_ + first + n);
      to[n].channel[c] = gather([&](int lane) { return row[offsets[lane]]; });
    }
  }
  convert(to, count);
}

void PixelReader::convert(Pixels* pixels, int count) const {
  if (frame_.format == PixelFormat::grey) return;
  if (frame_.format == PixelFormat::palette) palette_to_rgb(frame_, pixels, count);
  if (components_[1].x_shift) {
    yuv_to_rgb(kYuvMatrices[static_cast<int>(frame_.encoding)], pixels, count);
  }
  if (to_grey_) rgb_to_grey(pixels, count);
}

}  // namespace EI_NAMESPACE
