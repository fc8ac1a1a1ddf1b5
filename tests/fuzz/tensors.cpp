// A file is accepted only if it is, byte for byte, what writing its tensors gives.
#include <stdlib.h>
#include <string.h>

#include <vector>

#include "runner/tensor_file.h"

using namespace EI_NAMESPACE::runtime;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // The first bytes give the sizes of the model's inputs and the number of samples.
  constexpr std::size_t kInputs = 3;
  constexpr std::size_t kChoices = kInputs + 1;
  if (size <= kChoices) return 0;
  const int samples = 1 + data[kInputs] % 4;
  std::vector<std::uint8_t> buffers[kInputs];
  edgeinfer_tensor tensors[kInputs];
  void* places[kInputs];
  for (std::size_t index = 0; index < kInputs; ++index) {
    const std::size_t bytes = data[index] / 2;
    const auto type = data[index] % 2 ? EDGEINFER_BOOL : EDGEINFER_UINT8;
    buffers[index].resize(bytes ? bytes : 1);
    places[index] = buffers[index].data();
    tensors[index] = {"input", type, 1, nullptr, bytes, bytes};
  }

  FILE* file = fmemopen(const_cast<std::uint8_t*>(data) + kChoices, size - kChoices, "rb");
  char* written;
  std::size_t written_bytes;
  FILE* copy = open_memstream(&written, &written_bytes);
  write_tensor_header(copy, kInputs * samples);
  bool accepted = true;
  for (int sample = 0; accepted && sample < samples; ++sample) {
    accepted = !read_tensors(file, tensors, places, sample, samples);
    for (std::size_t index = 0; accepted && index < kInputs; ++index) {
      write_tensor_length(copy, tensors[index].bytes);
      fwrite(places[index], 1, tensors[index].bytes, copy);
      for (const std::uint8_t value : buffers[index]) {
        if (tensors[index].type == EDGEINFER_BOOL && value > 1) abort();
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
