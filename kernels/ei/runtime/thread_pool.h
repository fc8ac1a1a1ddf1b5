// A persistent pool in which the calling thread works too.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>

#include "ei/runtime/workers.h"

namespace EI_NAMESPACE {

constexpr int kMaxThreads = 64;

// While this lives, the thread rounds to nearest and traps on nothing, whatever the application
// has set. Denormal operands can cost a hundred cycles each, so they count as zero.
class FixedFloatMode {
 public:
  FixedFloatMode();
  ~FixedFloatMode();
  FixedFloatMode(const FixedFloatMode&) = delete;
  FixedFloatMode& operator=(const FixedFloatMode&) = delete;

 private:
  std::uint64_t saved_ = 0;
};

// One thread at a time may call run_on_pool() with a given pool.
class ThreadPool {
 public:
  ThreadPool() = default;
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // Starts threads - 1 helpers, which spin for `spin_microseconds` after their last work and then
  // sleep. Helper i is pinned to cores[i % core_count], counting from 1, if the system allows.
  // Returns false if a thread could not be made. Call it once, with 1 to kMaxThreads.
  bool start(int threads, int spin_microseconds, const int* cores, int core_count);

 private:
  friend void run_on_pool(ThreadPool& pool, int items, Task task, const void* closure);

  // A worker's items, first and last packed in one word so that claiming one is a single swap.
  struct alignas(64) Worker {
    std::atomic<std::uint64_t> items{0};
    ThreadPool* pool = nullptr;
    pthread_t thread{};
    int index = 0;
  };

  void serve(int worker);
  void work(int worker);
  template <class Condition>
  void wait_until(const Condition& ready, pthread_cond_t& signal, std::atomic<int>& sleepers);
  void wake(pthread_cond_t& signal, const std::atomic<int>& sleepers);

  Worker workers_[kMaxThreads];
  int threads_ = 1;
  int started_ = 1;
  int spin_microseconds_ = 0;

  alignas(64) std::atomic<std::uint32_t> generation_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<int> sleeping_helpers_{0};
  Task task_ = nullptr;
  const void* closure_ = nullptr;

  alignas(64) std::atomic<int> unfinished_{0};
  std::atomic<int> sleeping_callers_{0};

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t work_arrived_ = PTHREAD_COND_INITIALIZER;
  pthread_cond_t work_finished_ = PTHREAD_COND_INITIALIZER;
};

}  // namespace EI_NAMESPACE
