// Loading from a file and from memory must agree, and give the file's own tensors.
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>

#include "ei/runtime/weights_file.h"

using namespace EI_NAMESPACE::runtime;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::string hash(64, '0');
  Model model{};
  model.structure_hash = hash.c_str();
  model.alignment = 64;
  model.weights_bytes = 192;

  const int file = memfd_create("weights", 0);
  if (write(file, data, size) != static_cast<ssize_t>(size)) abort();
  WeightsFile read, adopted;
  const Status status = read.read(model, ("/proc/self/fd/" + std::to_string(file)).c_str());
  close(file);
  if (adopted.adopt(model, data, size) != status) abort();
  if (status != EDGEINFER_OK) return 0;
  if (memcmp(read.tensors(), data + 64, 128) || memcmp(adopted.tensors(), data + 64, 128)) abort();
  return 0;
}
