// Four threads infer while the weights are swapped. Prints how often each version was seen.
#include "common.h"
// The system's headers come after _GNU_SOURCE.
#include <pthread.h>
#include <unistd.h>

enum { kThreads = 4, kSwaps = 1000 };

static float answers[2][NET_OUTPUT_0_ELEMENTS];
// Relaxed, so that these counters order nothing that the library should.
static int seen[2], stopping;

static int get(int* counter) { return __atomic_load_n(counter, __ATOMIC_RELAXED); }

static void* infer(void* context) {
  while (!get(&stopping)) {
    float output[NET_OUTPUT_0_ELEMENTS];
    OK(net_infer(context, input, output));
    const int version = memcmp(output, answers[0], sizeof output) != 0;
    CHECK(memcmp(output, answers[version], sizeof output) == 0);
    __atomic_fetch_add(&seen[version], 1, __ATOMIC_RELAXED);
    // With fewer cores than threads, each swap would otherwise wait out whole time slices.
    usleep(100);
  }
  return NULL;
}

int main(void) {
  net_weights* weights;
  OK(net_weights_load("new.bin", &weights));
  net_context* contexts[kThreads];
  for (int at = 0; at < kThreads; ++at) contexts[at] = make_context(weights, at == 0 ? 2 : 1);
  CHECK(gives(contexts[0], "new.expected"));
  OK(net_infer(contexts[0], input, answers[1]));
  OK(net_weights_update(weights, "old.bin"));
  CHECK(gives(contexts[0], "old.expected"));
  OK(net_infer(contexts[0], input, answers[0]));

  pthread_t threads[kThreads];
  for (int at = 0; at < kThreads; ++at) {
    CHECK(pthread_create(&threads[at], NULL, infer, contexts[at]) == 0);
  }
  void* memory;
  CHECK(posix_memalign(&memory, NET_WEIGHTS_ALIGNMENT, NET_WEIGHTS_BYTES) == 0);
  for (int swap = 0; swap < kSwaps; swap += 2) {
    // This writes to memory that was in service until the last update returned.
    read_exactly("new.bin", memory, NET_WEIGHTS_BYTES);
    const int before = get(&seen[1]);
    OK(net_weights_update_from_memory(weights, memory, NET_WEIGHTS_BYTES));
    CHECK(net_weights_update(weights, "other.bin") == EDGEINFER_ERROR_WEIGHTS_STRUCTURE);
    while (swap % 10 == 0 && get(&seen[1]) == before) usleep(100);
    OK(net_weights_update(weights, "old.bin"));
    memset(memory, 0xff, NET_WEIGHTS_BYTES);
  }
  __atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
  for (int at = 0; at < kThreads; ++at) {
    pthread_join(threads[at], NULL);
    net_context_free(contexts[at]);
  }
  net_weights_free(weights);
  free(memory);
  printf("%d %d\n", seen[0], seen[1]);
  return 0;
}
