// Prints how many allocations the set-up made, and how many the inferences did. Defining malloc
// here also catches those inside the C library. The linker sends mmap to __wrap_mmap.
#include "common.h"
// The system's headers come after _GNU_SOURCE.
#include <sys/types.h>

void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void* __real_mmap(void*, size_t, int, int, int, off_t);

static int allocations;

static void* counted(void* memory) {
  __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED);
  return memory;
}

void* malloc(size_t bytes) { return counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) { return counted(__libc_calloc(count, bytes)); }
void* realloc(void* old, size_t bytes) { return counted(__libc_realloc(old, bytes)); }
void* aligned_alloc(size_t unit, size_t bytes) { return counted(__libc_memalign(unit, bytes)); }
int posix_memalign(void** to, size_t unit, size_t bytes) {
  return !(*to = aligned_alloc(unit, bytes));
}
void* __wrap_mmap(void* at, size_t bytes, int access, int flags, int file, off_t offset) {
  return counted(__real_mmap(at, bytes, access, flags, file, offset));
}

int main(void) {
  net_weights* weights;
  OK(net_weights_load("old.bin", &weights));
  net_context* contexts[] = {make_context(weights, 1), make_context(weights, 3)};
  net_predictor* predictor;
  OK(net_predictor_create(contexts[1], &predictor));
  static uint8_t pixels[100 * 60 * 3];
  edgeinfer_frame frame = {0};
  frame.pixels = pixels;
  frame.width = 100;
  frame.height = 60;

  const int for_set_up = __atomic_exchange_n(&allocations, 0, __ATOMIC_RELAXED);
  for (int run = 0; run < 20; ++run) {
    float output[NET_OUTPUT_0_ELEMENTS];
    edgeinfer_class best[3];
    OK(net_preprocess(contexts[run % 2], &frame, input, NULL));
    OK(net_infer(contexts[run % 2], input, output));
    CHECK(net_top_classes(output, NET_OUTPUT_0_ELEMENTS, best, 3) == 3);
    edgeinfer_detection found;
    int count;
    OK(net_predict(predictor, &frame, NULL, &found, 1, &count, NULL));
    CHECK(count == 1 && found.label == best->index && found.score == best->probability);
  }
  printf("%d %d\n", for_set_up, __atomic_load_n(&allocations, __ATOMIC_RELAXED));
  return 0;
}
