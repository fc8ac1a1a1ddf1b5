#include "ei/runtime/weights_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "ei/runtime/checksum.h"

namespace EI_NAMESPACE::runtime {
namespace {

struct Header {
  char magic[8];
  std::uint32_t version;
  std::uint32_t byte_order;
  std::uint8_t structure_hash[32];
  std::uint64_t file_bytes;
  std::uint64_t checksum;  // Of all that follows the header.
};
static_assert(sizeof(Header) == 64);

constexpr char kMagic[] = "EIWEIGHT";
constexpr std::uint32_t kVersion = 1;
constexpr std::uint32_t kByteOrder = 0x01020304;
// Small enough to be still in the L2 cache when the checksum reads it.
constexpr std::size_t kChunk = 256 << 10;
static_assert(kChunk % Checksum::kStripe == 0);

bool spells(const char* digits, const std::uint8_t (&hash)[32]) {
  constexpr char kDigits[] = "0123456789abcdef";
  for (const std::uint8_t byte : hash) {
    if (*digits++ != kDigits[byte >> 4] || *digits++ != kDigits[byte & 15]) return false;
  }
  return true;
}

// `filled` is how many bytes of the header the file had; the rest are zero.
Status check(const Model& model, const Header& header, std::size_t filled) {
  const std::size_t of_magic = filled < sizeof header.magic ? filled : sizeof header.magic;
  if (memcmp(header.magic, kMagic, of_magic) != 0) return EDGEINFER_ERROR_WEIGHTS_MAGIC;
  if (filled < sizeof header) return EDGEINFER_ERROR_WEIGHTS_SIZE;
  if (header.byte_order != kByteOrder) return EDGEINFER_ERROR_WEIGHTS_BYTE_ORDER;
  if (header.version != kVersion) return EDGEINFER_ERROR_WEIGHTS_VERSION;
  if (!spells(model.structure_hash, header.structure_hash)) {
    return EDGEINFER_ERROR_WEIGHTS_STRUCTURE;
  }
  return header.file_bytes == model.weights_bytes ? EDGEINFER_OK : EDGEINFER_ERROR_WEIGHTS_SIZE;
}

// Fewer than `bytes` at the end of the file, and -1 on an error.
ssize_t read_fully(int descriptor, void* to, std::size_t bytes) {
  std::size_t done = 0;
  while (done < bytes) {
    const ssize_t count = ::read(descriptor, static_cast<char*>(to) + done, bytes - done);
    if (count == 0) break;
    if (count > 0) {
      done += static_cast<std::size_t>(count);
    } else if (errno != EINTR) {
      return -1;
    }
  }
  return static_cast<ssize_t>(done);
}

}  // namespace

Status WeightsFile::read(const Model& model, const char* path) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return EDGEINFER_ERROR_FILE;
  const Status status = read(model, descriptor);
  const int cause = errno;
  close(descriptor);
  errno = cause;
  return status;
}

Status WeightsFile::read(const Model& model, int descriptor) {
  Header header{};
  const ssize_t filled = read_fully(descriptor, &header, sizeof header);
  if (filled < 0) return EDGEINFER_ERROR_FILE;
  if (const Status status = check(model, header, static_cast<std::size_t>(filled))) return status;
  if (!pages_.allocate(model.weights_bytes)) return EDGEINFER_ERROR_MEMORY;

  Checksum sum;
  for (std::size_t at = sizeof header; at < model.weights_bytes; at += kChunk) {
    const std::size_t bytes = model.weights_bytes - at < kChunk ? model.weights_bytes - at : kChunk;
    pages_.populate(at, bytes);
    const ssize_t count = read_fully(descriptor, pages_.data() + at, bytes);
    if (count < 0) return EDGEINFER_ERROR_FILE;
    if (static_cast<std::size_t>(count) < bytes) return EDGEINFER_ERROR_WEIGHTS_SIZE;
    sum.add(pages_.data() + at, bytes);
  }
  if (char more; read_fully(descriptor, &more, 1) > 0) return EDGEINFER_ERROR_WEIGHTS_SIZE;
  if (sum.value() != header.checksum) return EDGEINFER_ERROR_WEIGHTS_CHECKSUM;
  pages_.make_read_only();
  tensors_ = pages_.data() + model.alignment;
  return EDGEINFER_OK;
}

Status WeightsFile::adopt(const Model& model, const void* data, std::size_t bytes) {
  Header header{};
  const std::size_t filled = bytes < sizeof header ? bytes : sizeof header;
  memcpy(&header, data, filled);
  if (const Status status = check(model, header, filled)) return status;
  if (bytes != model.weights_bytes) return EDGEINFER_ERROR_WEIGHTS_SIZE;

  const auto* start = static_cast<const std::byte*>(data);
  if (checksum(start + sizeof header, bytes - sizeof header) != header.checksum) {
    return EDGEINFER_ERROR_WEIGHTS_CHECKSUM;
  }
  if (reinterpret_cast<std::uintptr_t>(data) % model.alignment != 0) {
    if (!pages_.allocate(bytes)) return EDGEINFER_ERROR_MEMORY;
    pages_.populate(0, bytes);
    memcpy(pages_.data(), data, bytes);
    pages_.make_read_only();
    start = pages_.data();
  }
  tensors_ = start + model.alignment;
  return EDGEINFER_OK;
}

}  // namespace EI_NAMESPACE::runtime
