// A file is accepted only if it is, byte for byte, what writing its tensors gives.
#include <stdlib.h>
#include <string.h>

#include <vector>

#include "runner/tensor_file.h"

using namespace EI_NAMESPACE::runtime;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // The first bytes give the sizes of the model's inputs, the number of samples, and whether the
  // file has shapes.
  constexpr int kInputs = 3, kRank = 2;
  constexpr std::size_t kChoices = kInputs + 1;
  if (size <= kChoices) return 0;
  const int samples = 1 + data[kInputs] % 4;
  const bool has_shapes = data[kInputs] & 4;
  std::vector<std::uint8_t> buffers[kInputs];
  std::int64_t shapes[kInputs][kRank];
  edgeinfer_tensor tensors[kInputs];
  void* places[kInputs];
  for (int index = 0; index < kInputs; ++index) {
    const std::size_t bytes = data[index] / 2;
    const auto type = data[index] % 2 ? EDGEINFER_BOOL : EDGEINFER_UINT8;
    buffers[index].resize(bytes ? bytes : 1);
    places[index] = buffers[index].data();
    shapes[index][0] = bytes % 2 ? 1 : 2;
    shapes[index][1] = static_cast<std::int64_t>(bytes) / shapes[index][0];
    tensors[index] = {"input", type, kRank, shapes[index], bytes, bytes};
  }
  ShapedTensors shaped(tensors);

  FILE* file = fmemopen(const_cast<std::uint8_t*>(data) + kChoices, size - kChoices, "rb");
  char* written;
  std::size_t written_bytes;
  FILE* copy = open_memstream(&written, &written_bytes);
  write_tensor_header(copy, kInputs * samples, has_shapes);
  bool accepted = true;
  for (int sample = 0; accepted && sample < samples; ++sample) {
    accepted =
        !read_tensors(file, tensors, places, sample, samples, has_shapes ? &shaped : nullptr);
    for (int index = 0; accepted && index < kInputs; ++index) {
      const edgeinfer_tensor& tensor = shaped[index];
      if (has_shapes) {
        write_tensor_length(copy, kRank);
        for (int axis = 0; axis < kRank; ++axis) {
          if (tensor.shape[axis] < 0 || tensor.shape[axis] > shapes[index][axis]) abort();
          write_tensor_length(copy, static_cast<std::uint64_t>(tensor.shape[axis]));
        }
      }
      write_tensor_length(copy, tensor.bytes);
      fwrite(places[index], 1, tensor.bytes, copy);
      for (const std::uint8_t value : buffers[index]) {
        if (tensor.type == EDGEINFER_BOOL && value > 1) abort();
      }
    }
  }
  fclose(file);
  fclose(copy);
  const bool same =
      written_bytes == size - kChoices && !memcmp(written, data + kChoices, written_bytes);
  if (accepted && !same) abort();
  free(written);
  return 0;
}
