#include "ei/runtime/thread_pool.h"

#include <sched.h>
#include <signal.h>
#include <time.h>

#include "ei/runtime/architecture.h"

namespace EI_NAMESPACE {
namespace {

std::int64_t microseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return std::int64_t{now.tv_sec} * 1000000 + now.tv_nsec / 1000;
}

// Owners take from the front and thieves from the back, so that a thread keeps to the part of a
// tensor that its cache holds. Returns -1 when none is left.
int claim(std::atomic<std::uint64_t>& items, bool from_front) {
  std::uint64_t seen = items.load(std::memory_order_relaxed);
  for (;;) {
    const auto begin = static_cast<std::uint32_t>(seen >> 32);
    const auto end = static_cast<std::uint32_t>(seen);
    if (begin == end) return -1;
    const std::uint64_t rest = from_front ? seen + (std::uint64_t{1} << 32) : seen - 1;
    if (items.compare_exchange_weak(seen, rest, std::memory_order_acquire)) {
      return static_cast<int>(from_front ? begin : end - 1);
    }
  }
}

void pin(pthread_t thread, int core) {
  if (core < 0 || core >= CPU_SETSIZE) return;
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(core, &set);
  // A core may be offline in the board's power mode; the thread then runs anywhere.
  pthread_setaffinity_np(thread, sizeof set, &set);
}

}  // namespace

FixedFloatMode::FixedFloatMode() : saved_(runtime::float_mode()) {
  runtime::set_float_mode((saved_ | runtime::kModeBitsToSet) & ~runtime::kModeBitsToClear);
}
FixedFloatMode::~FixedFloatMode() { runtime::set_float_mode(saved_); }

bool ThreadPool::start(int threads, int spin_microseconds, const int* cores, int core_count) {
  threads_ = threads;
  spin_microseconds_ = spin_microseconds;
  // Helpers inherit this mask, which leaves the application's signals to its own threads.
  sigset_t all, saved;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &saved);
  for (; started_ < threads; ++started_) {
    Worker& worker = workers_[started_];
    worker.pool = this;
    worker.index = started_;
    const auto entry = [](void* erased) -> void* {
      const auto* self = static_cast<Worker*>(erased);
      self->pool->serve(self->index);
      return nullptr;
    };
    if (pthread_create(&worker.thread, nullptr, entry, &worker) != 0) break;
    if (core_count > 0) pin(worker.thread, cores[started_ % core_count]);
  }
  pthread_sigmask(SIG_SETMASK, &saved, nullptr);
  return started_ == threads;
}

ThreadPool::~ThreadPool() {
  stopping_.store(true);
  generation_.fetch_add(1);
  wake(work_arrived_, sleeping_helpers_);
  for (int index = 1; index < started_; ++index) pthread_join(workers_[index].thread, nullptr);
}

template <class Condition>
void ThreadPool::wait_until(const Condition& ready, pthread_cond_t& signal,
                            std::atomic<int>& sleepers) {
  const std::int64_t deadline = microseconds() + spin_microseconds_;
  while (spin_microseconds_ > 0) {
    for (int spin = 0; spin < 512; ++spin) {
      if (ready()) return;
      runtime::relax();
    }
    if (microseconds() >= deadline) break;
    // With more threads than cores, the one that we wait for may need this core.
    sched_yield();
  }
  pthread_mutex_lock(&mutex_);
  sleepers.fetch_add(1);
  while (!ready()) pthread_cond_wait(&signal, &mutex_);
  sleepers.fetch_sub(1);
  pthread_mutex_unlock(&mutex_);
}

void ThreadPool::wake(pthread_cond_t& signal, const std::atomic<int>& sleepers) {
  if (sleepers.load() == 0) return;
  pthread_mutex_lock(&mutex_);
  pthread_cond_broadcast(&signal);
  pthread_mutex_unlock(&mutex_);
}

void ThreadPool::serve(int worker) {
  const FixedFloatMode float_mode;
  for (std::uint32_t seen = 0;;) {
    wait_until([&] { return generation_.load() != seen; }, work_arrived_, sleeping_helpers_);
    seen = generation_.load();
    if (stopping_.load()) return;
    work(worker);
  }
}

// The caller waits for items, never for threads, so a helper that the system has set aside holds
// nobody up. The task is read only once an item is claimed, which keeps it current.
void ThreadPool::work(int worker) {
  int done = 0;
  for (int step = 0; step < threads_; ++step) {
    auto& items = workers_[(worker + step) % threads_].items;
    for (int item; (item = claim(items, step == 0)) >= 0; ++done) task_(closure_, item, worker);
  }
  if (done > 0 && unfinished_.fetch_sub(done) == done) wake(work_finished_, sleeping_callers_);
}

void run_on_pool(ThreadPool& pool, int items, Task task, const void* closure) {
  pool.task_ = task;
  pool.closure_ = closure;
  pool.unfinished_.store(items, std::memory_order_relaxed);
  for (int worker = 0; worker < pool.threads_; ++worker) {
    const Range own = share(items, pool.threads_, worker);
    pool.workers_[worker].items.store(static_cast<std::uint64_t>(own.begin << 32 | own.end),
                                      std::memory_order_release);
  }
  pool.generation_.fetch_add(1);
  pool.wake(pool.work_arrived_, pool.sleeping_helpers_);
  pool.work(0);
  pool.wait_until([&] { return pool.unfinished_.load() == 0; }, pool.work_finished_,
                  pool.sleeping_callers_);
}

}  // namespace EI_NAMESPACE
