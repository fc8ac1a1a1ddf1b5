// One checked image of weights.bin in memory.
#pragma once

#include "ei/runtime/memory.h"
#include "ei/runtime/model.h"

namespace EI_NAMESPACE::runtime {

// Call one of read() and adopt(), once.
class WeightsFile {
 public:
  // Reads the file, never maps it: what happens to it later cannot reach a running program.
  Status read(const Model& model, const char* path);
  // Uses `data` in place if it has the model's alignment, and otherwise a copy.
  Status adopt(const Model& model, const void* data, std::size_t bytes);

  const std::byte* tensors() const { return tensors_; }

 private:
  Status read(const Model& model, int descriptor);

  Pages pages_;
  const std::byte* tensors_ = nullptr;
};

}  // namespace EI_NAMESPACE::runtime
