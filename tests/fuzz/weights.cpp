// Loading from a file and from memory must agree, and give the file's own tensors.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "ei/runtime/checksum.h"
#include "ei/runtime/weights_file.h"

using namespace EI_NAMESPACE::runtime;

namespace {

constexpr std::size_t kHeader = 64, kSizeAt = 48, kChecksumAt = 56;

// The start of an input; the file is the rest.
struct Choices {
  std::uint8_t alignment;
  std::uint8_t blocks;   // The size of the model's tensors.
  std::uint8_t repairs;  // Mutations alone would seldom get past a length, and never a checksum.
  std::uint8_t shift;    // Of the file in memory.
};

void repair(std::vector<std::uint8_t>& file, std::uint64_t bytes, unsigned repairs) {
  if (repairs & 1) file.resize(bytes, 0xa5);
  if (file.size() < kHeader) return;
  if (repairs & 2) memcpy(&file[kSizeAt], &bytes, sizeof bytes);
  if (repairs & 4) {
    const auto* start = reinterpret_cast<const std::byte*>(file.data());
    const std::uint64_t sum = checksum(start + kHeader, file.size() - kHeader);
    memcpy(&file[kChecksumAt], &sum, sizeof sum);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Choices choices;
  if (size < sizeof choices) return 0;
  memcpy(&choices, data, sizeof choices);
  static const std::string hash(64, '0');
  Model model{};
  model.structure_hash = hash.c_str();
  model.alignment = 64 << choices.alignment % 7;
  model.weights_bytes = model.alignment * (1 + choices.blocks);
  std::vector<std::uint8_t> file(data + sizeof choices, data + size);
  repair(file, model.weights_bytes, choices.repairs);

  const int descriptor = memfd_create("weights", 0);
  if (write(descriptor, file.data(), file.size()) != static_cast<ssize_t>(file.size())) abort();
  WeightsFile read, adopted;
  const Status status = read.read(model, ("/proc/self/fd/" + std::to_string(descriptor)).c_str());
  close(descriptor);

  // It ends where the file does, so that the sanitizer sees a read past it.
  void* memory;
  if (posix_memalign(&memory, model.alignment, choices.shift + file.size())) abort();
  auto* placed = static_cast<std::uint8_t*>(memory) + choices.shift;
  std::copy(file.begin(), file.end(), placed);
  if (adopted.adopt(model, placed, file.size()) != status) abort();
  if (status == EDGEINFER_OK) {
    if (file.size() != model.weights_bytes) abort();
    for (const WeightsFile* loaded : {&read, &adopted}) {
      const std::byte* tensors = loaded->tensors();
      if (reinterpret_cast<std::uintptr_t>(tensors) % model.alignment) abort();
      if (memcmp(tensors, placed + model.alignment, file.size() - model.alignment)) abort();
    }
  }
  free(memory);
  return 0;
}
