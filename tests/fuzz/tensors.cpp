// Only a file of exactly the inputs' size is accepted.
#include <stdlib.h>

#include "runner/tensor_file.h"

using namespace EI_NAMESPACE::runtime;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FILE* file = fmemopen(const_cast<std::uint8_t*>(data), size, "rb");
  if (!file) return 0;
  float values[3];
  std::uint8_t mask[2];
  const edgeinfer_tensor tensors[] = {{"values", EDGEINFER_FLOAT32, 1, nullptr, 3, sizeof values},
                                      {"mask", EDGEINFER_BOOL, 1, nullptr, 2, sizeof mask}};
  void* const places[] = {values, mask};
  const bool accepted = !read_tensors(file, tensors, places);
  fclose(file);
  if (accepted && (size != 16 + 8 + sizeof values + 8 + sizeof mask || mask[1] > 1)) abort();
  return 0;
}
