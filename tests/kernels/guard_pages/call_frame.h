// Stands in for the runtime's CallFrame. Each buffer and each call's scratch is a mapping of its
// own, so the offset that generated code passes is the buffer's number.
#pragma once

#include <cstdint>

#include "ei/runtime/workers.h"

namespace EI_NAMESPACE::runtime {

enum Kind { kArena, kWeights, kInput, kOutput, kScratch, kTrace, kKinds };

std::byte* region(Kind kind, int number);

struct CallFrame : Workers {
  template <class T>
  T* arena(int number) const {
    return reinterpret_cast<T*>(region(kArena, number));
  }
  template <class T>
  const T* weights(int number) const {
    return reinterpret_cast<T*>(region(kWeights, number));
  }
  template <class T>
  const T* input(int number) const {
    return reinterpret_cast<T*>(region(kInput, number));
  }
  template <class T>
  T* output(int number) const {
    return reinterpret_cast<T*>(region(kOutput, number));
  }
  template <class T>
  T* trace(int number) const {
    return reinterpret_cast<T*>(region(kTrace, number));
  }

  mutable int sizes[256];
  std::uint64_t seed = 0, inference = 0;

  bool enter(int layer, bool is_needed = true) const;
  void leave(int) const {}
  void found(int size, std::int64_t value) const { sizes[size] = static_cast<int>(value); }
};

}  // namespace EI_NAMESPACE::runtime
