// What the kernel tests share. Their data are small integers, so sums are exact in any order and a
// difference is an indexing fault, never rounding.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

// `count` values that end at, or start from, a page that faults when touched.
template <class T>
class Guarded {
 public:
  Guarded(long count, bool guard_end) : size(count) {
    const long page = sysconf(_SC_PAGESIZE);
    const long used = (count * sizeof(T) + page - 1) / page * page;
    length_ = used + 2 * page;
    mapping_ =
        static_cast<char*>(mmap(nullptr, length_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(mapping_ + page, used, PROT_READ | PROT_WRITE);
    data = reinterpret_cast<T*>(mapping_ + page + (guard_end ? used - count * sizeof(T) : 0));
  }
  ~Guarded() { munmap(mapping_, length_); }
  Guarded(const Guarded&) = delete;

  T& operator[](long index) const { return data[index]; }

  T* data;
  long size;

 private:
  char* mapping_;
  long length_;
};

inline void fill_with_integers(const Guarded<float>& values) {
  static unsigned state = 1;
  for (long i = 0; i < values.size; ++i) {
    state = state * 1664525u + 1013904223u;
    values[i] = static_cast<float>(static_cast<int>(state >> 28) - 8);
  }
}

#define EXPECT(condition, ...)                           \
  if (!(condition)) {                                    \
    std::fprintf(stderr, "%s:%d: ", __FILE__, __LINE__); \
    std::fprintf(stderr, __VA_ARGS__);                   \
    std::exit(1);                                        \
  }
