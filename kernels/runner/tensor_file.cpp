#include "runner/tensor_file.h"

#include <string.h>

namespace EI_NAMESPACE::runtime {
namespace {

struct Header {
  char magic[8] = {'E', 'I', 'T', 'E', 'N', 'S', 'O', 'R'};
  std::uint32_t version = 1;
  std::uint32_t count = 0;
};

const char* read_header(FILE* file, std::int64_t count) {
  const Header expected;
  Header header;
  if (fread(&header, sizeof header, 1, file) != 1 ||
      memcmp(header.magic, expected.magic, sizeof header.magic) != 0) {
    return "it is not a tensor file (`edgeinfer run` takes .npy, .npz and pictures)";
  }
  if (header.version != expected.version) return "it has another format version";
  if (header.count != count) {
    return "it does not hold one tensor for each of the model's inputs";
  }
  return nullptr;
}

}  // namespace

const char* read_tensors(FILE* file, Span<edgeinfer_tensor> tensors, void* const* data, int sample,
                         int samples) {
  if (sample == 0) {
    if (const char* problem = read_header(file, std::int64_t{tensors.count} * samples))
      return problem;
  }
  for (int index = 0; index < tensors.count; ++index) {
    const edgeinfer_tensor& tensor = tensors[index];
    std::uint64_t bytes;
    if (fread(&bytes, sizeof bytes, 1, file) != 1) return "it is cut short";
    if (bytes != tensor.bytes) return "a tensor's size is not that of the model's input";
    if (fread(data[index], 1, bytes, file) != bytes) return "it is cut short";
    for (std::size_t at = 0; tensor.type == EDGEINFER_BOOL && at < bytes; ++at) {
      if (static_cast<const std::uint8_t*>(data[index])[at] > 1) return "a bool is not 0 or 1";
    }
  }
  return sample + 1 < samples || fgetc(file) == EOF ? nullptr : "it goes on after its last tensor";
}

void write_tensor_header(FILE* file, int count) {
  Header header;
  header.count = static_cast<std::uint32_t>(count);
  fwrite(&header, sizeof header, 1, file);
}

void write_tensor_length(FILE* file, std::uint64_t bytes) { fwrite(&bytes, sizeof bytes, 1, file); }

}  // namespace EI_NAMESPACE::runtime
