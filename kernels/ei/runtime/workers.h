// All that a kernel knows of threads and memory: it owns neither.
#pragma once

#include <cstddef>

#include "ei/config.h"

namespace EI_NAMESPACE {

using Index = std::ptrdiff_t;

class ThreadPool;

using Task = void (*)(const void* closure, int item, int worker);

// Runs task(closure, item, worker) once for each item below `items` and returns when all are done.
void run_on_pool(ThreadPool& pool, int items, Task task, const void* closure);

constexpr Index min(Index a, Index b) { return a < b ? a : b; }
constexpr Index max(Index a, Index b) { return a > b ? a : b; }
constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index unit) { return divide_up(value, unit) * unit; }

struct Range {
  Index begin, end;
  constexpr Index size() const { return end - begin; }
};

// Share `part` of `parts` nearly equal shares of 0..count.
constexpr Range share(Index count, Index parts, Index part) {
  return {count * part / parts, count * (part + 1) / parts};
}

struct Workers {
  ThreadPool* pool = nullptr;  // Null when `threads` is 1.
  int threads = 1;
  std::byte* scratch = nullptr;
  std::size_t scratch_pitch = 0;  // A multiple of 64.

  // Calls body(item, scratch) for each item, in any order. `scratch` is the running thread's own.
  template <class Body>
  void for_each(Index items, const Body& body) const {
    if (threads == 1 || items <= 1) {
      for (Index item = 0; item < items; ++item) body(item, scratch);
      return;
    }
    const auto closure = [&](int item, int worker) {
      body(Index{item}, scratch + scratch_pitch * static_cast<std::size_t>(worker));
    };
    const Task task = [](const void* erased, int item, int worker) {
      (*static_cast<decltype(&closure)>(erased))(item, worker);
    };
    run_on_pool(*pool, static_cast<int>(items), task, &closure);
  }

  // Calls body(range, scratch) on shares of 0..count. `cost` is about the number of elements that
  // one index touches: work too small to repay waking a thread stays on this one.
  template <class Body>
  void for_ranges(Index count, Index cost, const Body& body) const {
    constexpr Index kLeastWork = 8192;
    Index parts = count * cost / kLeastWork;
    if (parts > threads) parts = threads;
    if (parts > count) parts = count;
    if (parts < 1) parts = count > 0;
    for_each(parts, [&](Index part, std::byte* own) { body(share(count, parts, part), own); });
  }
};

}  // namespace EI_NAMESPACE
