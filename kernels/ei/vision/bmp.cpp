#include "ei/vision/bmp.h"

#include <cstring>

namespace EI_NAMESPACE {
namespace {

constexpr std::uint32_t kFileHeader = 14, kInfoHeader = 40;
constexpr std::uint32_t kPlain = 0, kBitFields = 3;

constexpr const char* kTruncated = "the BMP file is cut short";
constexpr const char* kUnsupported =
    "only uncompressed 8-, 24- and 32-bit BMP files can be read: save it as a 24-bit BMP";

template <class Field>
Field field(const std::uint8_t* file, std::size_t offset) {
  Field value;
  std::memcpy(&value, file + offset, sizeof value);
  return value;
}

// The colour masks follow the 40-byte header, whether as part of a longer one or not.
const char* read_masks(const std::uint8_t* file, std::size_t size, Frame& frame) {
  constexpr std::size_t kMasks = kFileHeader + kInfoHeader;
  if (size < kMasks + 12) return kTruncated;
  const auto are = [&](std::uint32_t red, std::uint32_t green, std::uint32_t blue) {
    return field<std::uint32_t>(file, kMasks) == red &&
           field<std::uint32_t>(file, kMasks + 4) == green &&
           field<std::uint32_t>(file, kMasks + 8) == blue;
  };
  if (are(0xff, 0xff00, 0xff0000)) {
    frame.format = PixelFormat::rgba;
  } else if (are(0xff000000, 0xff0000, 0xff00)) {
    frame.format = PixelFormat::xbgr;
  } else if (!are(0xff0000, 0xff00, 0xff)) {
    return kUnsupported;
  }
  return nullptr;
}

}  // namespace

const char* read_bmp(const std::uint8_t* file, std::size_t size, Frame& frame) {
  if (size < 2 || file[0] != 'B' || file[1] != 'M') {
    return "not a BMP file: convert the picture to BMP, or use `edgeinfer run`";
  }
  if (size < kFileHeader + kInfoHeader) return kTruncated;
  const std::uint64_t pixels_at = field<std::uint32_t>(file, 10);
  const std::uint64_t header_end = std::uint64_t{kFileHeader} + field<std::uint32_t>(file, 14);
  const std::int64_t width = field<std::int32_t>(file, 18);
  const std::int64_t signed_height = field<std::int32_t>(file, 22);
  const unsigned bits = field<std::uint16_t>(file, 28);
  const std::uint32_t compression = field<std::uint32_t>(file, 30);
  const std::uint32_t colours = field<std::uint32_t>(file, 46);

  if (header_end < kFileHeader + kInfoHeader || (bits != 8 && bits != 24 && bits != 32) ||
      (compression != kPlain && !(compression == kBitFields && bits == 32))) {
    return kUnsupported;
  }
  const std::int64_t height = signed_height < 0 ? -signed_height : signed_height;
  if (width < 1 || height < 1 || width > kMaxFrameSide || height > kMaxFrameSide) {
    return "a BMP file's width and height must be from 1 to 32768";
  }
  const std::int64_t row_bytes = width * bits / 8, stride = (row_bytes + 3) / 4 * 4;
  if (pixels_at < header_end) return "the BMP file is damaged: its pixels overlap its header";
  // Some programs leave out the last row's padding.
  if (pixels_at + static_cast<std::uint64_t>(stride * (height - 1) + row_bytes) > size) {
    return kTruncated;
  }

  Frame result;
  result.width = static_cast<int>(width);
  result.height = static_cast<int>(height);
  const bool bottom_up = signed_height > 0;
  result.pixels = file + pixels_at + (bottom_up ? stride * (height - 1) : 0);
  result.stride = static_cast<Index>(bottom_up ? -stride : stride);
  result.format = bits == 8    ? PixelFormat::palette
                  : bits == 24 ? PixelFormat::bgr
                               : PixelFormat::bgra;
  if (bits == 8) {
    const std::uint64_t entries = colours ? colours : 256;
    if (entries > 256 || header_end + 4 * entries > pixels_at) {
      return "the BMP file is damaged: its palette does not fit";
    }
    result.palette = file + header_end;
    result.palette_size = static_cast<int>(entries);
  }
  if (compression == kBitFields) {
    if (const char* fault = read_masks(file, size, result)) return fault;
  }
  frame = result;
  return nullptr;
}

}  // namespace EI_NAMESPACE
