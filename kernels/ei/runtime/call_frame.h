// The memory and threads of one inference, as the generated code sees them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ei/runtime/model.h"
#include "ei/runtime/workers.h"

namespace EI_NAMESPACE::runtime {

class DebugChecks;
class Shapes;

// Called after each layer, while its outputs are still in place, and for each that is not needed.
struct LayerHook {
  void (*call)(void* state, const CallFrame& frame, int layer, bool has_run) = nullptr;
  void* state = nullptr;
  std::byte* traces = nullptr;  // Optional: room for any one layer's.
};

// input() and output() take the number of one; the others take an offset in bytes.
struct CallFrame : Workers {
  std::byte* arena_start = nullptr;
  std::byte* state_start = nullptr;
  const std::byte* weights_start = nullptr;
  const void* const* inputs = nullptr;
  void* const* outputs = nullptr;
  LayerHook hook;
  DebugChecks* checks = nullptr;
  Shapes* shapes = nullptr;
  const int* sizes = nullptr;
  // Of the random operators, and how many inferences have drawn from it before this one.
  std::uint64_t seed = 0, inference = 0;

  template <class T>
  T* arena(std::size_t offset) const {
    return reinterpret_cast<T*>(arena_start + offset);
  }
  template <class T>
  T* state(std::size_t offset) const {
    return reinterpret_cast<T*>(state_start + offset);
  }
  template <class T>
  const T* weights(std::size_t offset) const {
    return reinterpret_cast<const T*>(weights_start + offset);
  }
  template <class T>
  const T* input(int index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T>
  T* output(int index) const {
    return static_cast<T*>(outputs[index]);
  }
  template <class T>
  T* trace(std::size_t offset) const {
    return hook.traces ? reinterpret_cast<T*>(hook.traces + offset) : nullptr;
  }

  // Bracket each layer. Once a check has failed, enter() is false and the rest is skipped.
  bool enter(int layer, bool is_needed = true) const;
  void leave(int layer) const;
  // For the layer that finds a size in its data. Past its bound, the rest is skipped.
  void found(int size, std::int64_t value) const;

  const std::byte* address(const Place& place) const;

  // Calls visit(address) for each element of `place`, with the last axis innermost.
  template <class Visit>
  void for_each_element(const Place& place, const Visit& visit) const {
    walk(address(place), place.axes.begin(), place.axes.end(), visit);
  }

 private:
  template <class Visit>
  void walk(const std::byte* at, const Axis* axis, const Axis* end, const Visit& visit) const {
    if (axis == end) return visit(at);
    const std::int64_t length = axis->length.at(sizes), stride = axis->stride.at(sizes);
    for (std::int64_t step = 0; step < length; ++step)
      walk(at + step * stride, axis + 1, end, visit);
  }
};

}  // namespace EI_NAMESPACE::runtime
