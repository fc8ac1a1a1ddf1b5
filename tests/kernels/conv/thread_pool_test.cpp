// Each item runs once, on a scratch of its own, whether helpers spin, sleep or outnumber the cores.
#include "ei/runtime/thread_pool.h"

#include <vector>

#include "harness.h"

using namespace EI_NAMESPACE;

int test_thread_pool() {
  int cases = 0;
  for (const int threads : {2, 3, 16}) {
    for (const int spin : {0, 200}) {
      ThreadPool pool;
      const int offline_core = 1000;
      EXPECT(pool.start(threads, spin, &offline_core, 1), "no threads\n");
      std::vector<std::byte> scratch(64 * threads);
      const Workers workers{&pool, threads, scratch.data(), 64};
      for (int items = 0; items < 100; ++items, ++cases) {
        std::vector<int> runs(items);
        workers.for_each(items, [&](Index item, std::byte* own) {
          volatile auto* mark = reinterpret_cast<Index*>(own);
          *mark = item;
          for (int wait = 0; wait < 200; ++wait) EXPECT(*mark == item, "shared scratch\n");
          ++runs[item];
        });
        for (const int count : runs) EXPECT(count == 1, "an item ran %d times\n", count);
      }
    }
  }
  return cases;
}
