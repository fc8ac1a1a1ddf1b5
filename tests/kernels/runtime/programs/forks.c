// Forks while one thread infers and another updates the weights. Each child does both itself.
#include "common.h"
// The system's headers come after _GNU_SOURCE.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kChildren = 40, kSecondsOfAHang = 60 };

static net_weights* weights;
static int stopping;

static int goes_on(void) { return !__atomic_load_n(&stopping, __ATOMIC_RELAXED); }

static void* infer(void* context) {
  float output[NET_OUTPUT_0_ELEMENTS];
  while (goes_on()) OK(net_infer(context, input, output));
  return NULL;
}

static void* update(void* path) {
  while (goes_on()) {
    OK(net_weights_update(weights, path));
    usleep(200);
  }
  return NULL;
}

static void be_a_child(void) {
  alarm(kSecondsOfAHang);
  OK(net_weights_update(weights, "new.bin"));
  net_context* context = make_context(weights, 2);
  CHECK(gives(context, "new.expected"));
  OK(net_weights_update(weights, "old.bin"));
  CHECK(gives(context, "old.expected"));
  net_context_free(context);
  net_weights_free(weights);
  _exit(0);
}

int main(void) {
  OK(net_weights_load("old.bin", &weights));
  net_context* context = make_context(weights, 1);
  pthread_t inferring, updating;
  CHECK(pthread_create(&inferring, NULL, infer, context) == 0);
  CHECK(pthread_create(&updating, NULL, update, "old.bin") == 0);
  int children = 0;
  for (; children < kChildren; ++children) {
    usleep(500);
    const pid_t child = fork();
    if (child == 0) be_a_child();
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
  }
  __atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
  pthread_join(inferring, NULL);
  pthread_join(updating, NULL);
  CHECK(gives(context, "old.expected"));
  net_context_free(context);
  net_weights_free(weights);
  printf("%d children\n", children);
  return 0;
}
