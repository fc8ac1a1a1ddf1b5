// Allocation that needs no C++ library and reports failure by value.
#pragma once

#include <stdlib.h>

#include <cstddef>
#include <cstdint>
#include <new>

#include "ei/config.h"

namespace EI_NAMESPACE::runtime {

// Null when memory has run out.
template <class T>
T* create() {
  void* memory = aligned_alloc(alignof(T), sizeof(T));
  return memory ? new (memory) T : nullptr;
}

template <class T>
void destroy(T* object) {
  if (!object) return;
  object->~T();
  free(object);
}

inline std::byte* align_up(std::byte* address, std::size_t alignment) {
  return address + -reinterpret_cast<std::uintptr_t>(address) % alignment;
}

std::size_t page_bytes();

// Zeroed, page-aligned memory, on huge pages where it is large enough and the system has them.
class Pages {
 public:
  Pages() = default;
  ~Pages();
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  // Call it once.
  bool allocate(std::size_t bytes);
  // Backs a range with memory in one system call, which is cheaper than a fault for each page.
  void populate(std::size_t offset, std::size_t bytes);
  void make_read_only();
  std::byte* data() const { return data_; }

 private:
  void* mapping_ = nullptr;
  std::size_t mapping_bytes_ = 0;
  std::byte* data_ = nullptr;
};

}  // namespace EI_NAMESPACE::runtime
