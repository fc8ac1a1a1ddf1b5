// cores ROOT MASK THREADS: makes a context on a made-up machine, whose /proc and /sys are under
// ROOT, and infers. Prints the affinity masks that it sets, and those that its threads inherit.
#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <sched.h>

#include "common.h"

static const char* root;
static unsigned long mask;

FILE* __real_fopen(const char* path, const char* mode);
FILE* __wrap_fopen(const char* path, const char* mode) {
  char moved[PATH_MAX];
  snprintf(moved, sizeof moved, "%s/%s", root, path);
  return __real_fopen(path[0] == '/' ? moved : path, mode);
}

int __wrap_sched_getaffinity(pid_t thread, size_t bytes, cpu_set_t* set) {
  CHECK(thread == 0);
  memset(set, 0, bytes);
  memcpy(set, &mask, sizeof mask);
  return 0;
}

int __wrap_sched_setaffinity(pid_t thread, size_t bytes, const cpu_set_t* set) {
  CHECK(thread == 0 && bytes == sizeof *set);
  memcpy(&mask, set, sizeof mask);
  printf("set %lx\n", mask);
  return 0;
}

int __real_pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                          void* (*entry)(void*), void* argument) {
  printf("helper %lx\n", mask);
  return __real_pthread_create(thread, attributes, entry, argument);
}

int main(int count, char** arguments) {
  CHECK(count == 4);
  root = arguments[1];
  mask = strtoul(arguments[2], NULL, 16);
  const int threads = atoi(arguments[3]);
  net_weights* weights;
  OK(net_weights_load("old.bin", &weights));
  net_context* context = make_context(weights, threads);
  CHECK(net_arena_bytes(threads) == NET_ARENA_BYTES(net_context_threads(context)));
  printf("threads %d\n", net_context_threads(context));
  CHECK(gives(context, "old.expected"));
  net_context_free(context);
  net_weights_free(weights);
}
