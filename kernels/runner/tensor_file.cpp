#include "runner/tensor_file.h"

#include <stdlib.h>
#include <string.h>

#include "runner/failure.h"

namespace EI_NAMESPACE::runtime {
namespace {

constexpr std::uint32_t kVersionWithShapes = 2;

struct Header {
  char magic[8] = {'E', 'I', 'T', 'E', 'N', 'S', 'O', 'R'};
  std::uint32_t version = 1;
  std::uint32_t count = 0;
};

const char* read_shape(FILE* file, const edgeinfer_tensor& largest, int index,
                       ShapedTensors& shaped) {
  std::uint64_t number;
  if (fread(&number, sizeof number, 1, file) != 1) return "it is cut short";
  if (number != static_cast<unsigned>(largest.rank)) return "a tensor has the wrong number of axes";
  for (int axis = 0; axis < largest.rank; ++axis) {
    if (fread(&number, sizeof number, 1, file) != 1) return "it is cut short";
    if (number > static_cast<std::uint64_t>(largest.shape[axis])) {
      return "a tensor is larger than the model's range allows";
    }
    shaped.resize(index, axis, static_cast<std::int64_t>(number));
  }
  return nullptr;
}

}  // namespace

const char* read_tensor_header(FILE* file, std::uint32_t* count, bool has_shapes) {
  const Header expected;
  Header header;
  if (fread(&header, sizeof header, 1, file) != 1 ||
      memcmp(header.magic, expected.magic, sizeof header.magic) != 0) {
    return "it is not a tensor file (`edgeinfer run` takes .npy, .npz and pictures)";
  }
  if (header.version != (has_shapes ? kVersionWithShapes : expected.version)) {
    return "it has another format version";
  }
  *count = header.count;
  return nullptr;
}

const char* read_tensor(FILE* file, void* data, std::size_t bytes) {
  std::uint64_t length;
  if (fread(&length, sizeof length, 1, file) != 1) return "it is cut short";
  if (length != bytes) return "a tensor's size is not the one that the model needs";
  return fread(data, 1, bytes, file) == bytes ? nullptr : "it is cut short";
}

ShapedTensors::ShapedTensors(Span<edgeinfer_tensor> largest)
    : largest_(largest),
      tensors_(allocate_array<edgeinfer_tensor>(largest.count)),
      shapes_(allocate_array<std::int64_t*>(largest.count)) {
  for (int index = 0; index < largest.count; ++index) {
    edgeinfer_tensor& tensor = tensors_[index] = largest[index];
    shapes_[index] = allocate_array<std::int64_t>(tensor.rank);
    for (int axis = 0; axis < tensor.rank; ++axis) shapes_[index][axis] = tensor.shape[axis];
    tensor.shape = shapes_[index];
  }
}

ShapedTensors::~ShapedTensors() {
  for (int index = 0; index < largest_.count; ++index) free(shapes_[index]);
  free(shapes_);
  free(tensors_);
}

void ShapedTensors::resize(int index, int axis, std::int64_t length) {
  edgeinfer_tensor& tensor = tensors_[index];
  const edgeinfer_tensor& largest = largest_[index];
  shapes_[index][axis] = length;
  tensor.elements = 1;
  for (int each = 0; each < tensor.rank; ++each) {
    tensor.elements *= static_cast<std::size_t>(tensor.shape[each]);
  }
  tensor.bytes = largest.elements ? largest.bytes / largest.elements * tensor.elements : 0;
}

const char* read_tensors(FILE* file, Span<edgeinfer_tensor> tensors, void* const* data, int sample,
                         int samples, ShapedTensors* shaped) {
  if (sample == 0) {
    std::uint32_t count = 0;
    if (const char* problem = read_tensor_header(file, &count, shaped)) return problem;
    if (count != std::int64_t{tensors.count} * samples) {
      return "it does not hold one tensor for each of the model's inputs";
    }
  }
  for (int index = 0; index < tensors.count; ++index) {
    if (shaped) {
      if (const char* problem = read_shape(file, tensors[index], index, *shaped)) return problem;
    }
    const edgeinfer_tensor& tensor = shaped ? (*shaped)[index] : tensors[index];
    if (const char* problem = read_tensor(file, data[index], tensor.bytes)) return problem;
    for (std::size_t at = 0; tensor.type == EDGEINFER_BOOL && at < tensor.bytes; ++at) {
      if (static_cast<const std::uint8_t*>(data[index])[at] > 1) return "a bool is not 0 or 1";
    }
  }
  return sample + 1 < samples || fgetc(file) == EOF ? nullptr : "it goes on after its last tensor";
}

void write_tensor_header(FILE* file, int count, bool has_shapes) {
  Header header;
  if (has_shapes) header.version = kVersionWithShapes;
  header.count = static_cast<std::uint32_t>(count);
  fwrite(&header, sizeof header, 1, file);
}

void write_tensor_length(FILE* file, std::uint64_t bytes) { fwrite(&bytes, sizeof bytes, 1, file); }

}  // namespace EI_NAMESPACE::runtime
