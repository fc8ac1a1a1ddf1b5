// Each function is one case, which the first argument names.
#include "common.h"
// The system's headers come after _GNU_SOURCE.
#include <dirent.h>
#include <errno.h>
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <sched.h>

static net_weights* weights;
static float output[NET_OUTPUT_0_ELEMENTS];

static void shapes(void) {
  CHECK(NET_INPUT_COUNT == 1 && net_input_count() == 1 && net_output_count() == 1);
  CHECK(NET_INPUT_0_RANK == 4 && NET_INPUT_0_DIM_1 == 3 && NET_INPUT_0_BYTES == 3 * 24 * 24 * 4);
  const edgeinfer_tensor *in = net_input(0), *out = net_output(0);
  CHECK(!strcmp(in->name, "x") && in->type == EDGEINFER_FLOAT32 && in->rank == 4);
  CHECK(in->shape[0] == 1 && in->shape[1] == 3 && in->shape[3] == 24 && in->elements == 1728);
  CHECK(!strcmp(out->name, "y") && out->rank == 2 && out->shape[1] == 10 && out->bytes == 40);
  CHECK(!net_input(1) && !net_input(-1) && !net_output(1));
  CHECK(!strcmp(net_structure_hash(), NET_STRUCTURE_HASH));
  CHECK(!strcmp(net_layer_name(0), "/conv1/Conv") && !net_layer_name(net_layer_count()));
  CHECK(net_label_count() == 3 && !strcmp(net_label(1), "o\"ne\\") && !net_label(3));
  CHECK(net_api_version() == EDGEINFER_API_VERSION && !net_missing_cpu_feature());
}

static void messages(void) {
  for (int a = 0; a <= EDGEINFER_ERROR_OVERWRITTEN + 1; ++a) {
    for (int b = 0; b < a; ++b) {
      CHECK(
          strcmp(net_status_message((edgeinfer_status)a), net_status_message((edgeinfer_status)b)));
    }
  }
}

static void bad_arguments(void) {
  net_weights* none = weights;
  CHECK(net_weights_load(NULL, &none) == EDGEINFER_ERROR_ARGUMENT && !none);
  CHECK(net_weights_load("old.bin", NULL) == EDGEINFER_ERROR_ARGUMENT);
  CHECK(net_weights_load("missing", &none) == EDGEINFER_ERROR_FILE && errno == ENOENT);
  CHECK(net_weights_load(".", &none) == EDGEINFER_ERROR_FILE && errno == EISDIR);
  CHECK(net_weights_from_memory(NULL, 0, &none) == EDGEINFER_ERROR_ARGUMENT);
  CHECK(net_weights_update(NULL, "old.bin") == EDGEINFER_ERROR_ARGUMENT);

  net_context* context;
  CHECK(net_context_create(NULL, NULL, &context) == EDGEINFER_ERROR_ARGUMENT && !context);
  edgeinfer_options bad[5];
  for (int at = 0; at < 5; ++at) bad[at] = net_default_options();
  bad[0].threads = -1;
  bad[1].threads = EDGEINFER_MAX_THREADS + 1;
  bad[2].spin_microseconds = -1;
  bad[3].core_count = 2;
  bad[4].reserved[3] = 1;
  for (int at = 0; at < 5; ++at) {
    CHECK(net_context_create(weights, &bad[at], &context) == EDGEINFER_ERROR_ARGUMENT && !context);
  }

  context = make_context(weights, 1);
  const void* const misaligned[] = {(char*)input + 1};
  void* const outputs[] = {output};
  CHECK(net_run(context, misaligned, outputs) == EDGEINFER_ERROR_ARGUMENT);
  CHECK(net_run(context, NULL, NULL) == EDGEINFER_ERROR_ARGUMENT);
  CHECK(net_infer(NULL, input, output) == EDGEINFER_ERROR_ARGUMENT);
  CHECK(net_infer(context, NULL, output) == EDGEINFER_ERROR_ARGUMENT);
  CHECK(net_infer(context, input, NULL) == EDGEINFER_ERROR_ARGUMENT);
  CHECK(net_infer(context, input, input + 100) == EDGEINFER_ERROR_OVERLAP);
  CHECK(gives(context, "old.expected"));
  CHECK(!*net_context_message(context) && !net_layer_pages(context, 0));
  net_context_free(context);
  net_context_free(NULL);
  net_weights_free(NULL);
}

static void weights_from_memory(void) {
  for (size_t shift = 0; shift < 2; ++shift) {
    void* memory;
    CHECK(posix_memalign(&memory, NET_WEIGHTS_ALIGNMENT, NET_WEIGHTS_BYTES + shift) == 0);
    char* data = (char*)memory + shift;
    read_exactly("new.bin", data, NET_WEIGHTS_BYTES);
    net_weights* own;
    OK(net_weights_from_memory(data, NET_WEIGHTS_BYTES, &own));
    net_context* context = make_context(own, 1);
    CHECK(gives(context, "new.expected"));
    // Aligned memory is used in place, and the rest is copied.
    memset(data, 0, NET_WEIGHTS_BYTES);
    CHECK(gives(context, "new.expected") == (shift != 0));
    OK(net_weights_update(own, "old.bin"));
    free(memory);
    CHECK(gives(context, "old.expected"));
    net_context_free(context);
    net_weights_free(own);
  }
}

static void bad_updates_change_nothing(void) {
  net_context* context = make_context(weights, 2);
  CHECK(net_weights_update(weights, "other.bin") == EDGEINFER_ERROR_WEIGHTS_STRUCTURE);
  CHECK(net_weights_update(weights, "input") == EDGEINFER_ERROR_WEIGHTS_MAGIC);
  CHECK(net_weights_update(weights, "missing") == EDGEINFER_ERROR_FILE);
  static char data[NET_WEIGHTS_BYTES];
  read_exactly("new.bin", data, sizeof data);
  for (size_t bytes = 0; bytes < 200; ++bytes) {
    CHECK(net_weights_update_from_memory(weights, data, bytes) == EDGEINFER_ERROR_WEIGHTS_SIZE);
  }
  for (size_t at = 0; at < sizeof data; at += at < 200 || at + 400 > sizeof data ? 1 : 101) {
    data[at] ^= 1;
    CHECK(net_weights_update_from_memory(weights, data, sizeof data) != EDGEINFER_OK);
    data[at] ^= 1;
  }
  CHECK(gives(context, "old.expected"));
  OK(net_weights_update_from_memory(weights, data, sizeof data));
  CHECK(gives(context, "new.expected") && !gives(context, "old.expected"));
  net_context_free(context);
}

static void overwriting_the_file_changes_nothing(void) {
  static char data[NET_WEIGHTS_BYTES];
  read_exactly("new.bin", data, sizeof data);
  FILE* file = fopen("copy.bin", "wb");
  CHECK(file && fwrite(data, sizeof data, 1, file) == 1 && fclose(file) == 0);
  OK(net_weights_update(weights, "copy.bin"));
  CHECK((file = fopen("copy.bin", "wb")) && fclose(file) == 0);
  net_context* context = make_context(weights, 1);
  CHECK(gives(context, "new.expected"));
  net_context_free(context);
}

static void contexts_keep_their_weights(void) {
  net_context* context = make_context(weights, 1);
  net_weights_free(weights);
  weights = NULL;
  CHECK(gives(context, "old.expected"));
  net_context_free(context);
}

static void own_arena(void) {
  CHECK(net_arena_bytes(3) == NET_ARENA_BYTES(3) && net_arena_bytes(-1) == 0);
  char* memory = malloc(NET_ARENA_BYTES(3) + 1);
  edgeinfer_options options = net_default_options();
  options.threads = 3;
  options.arena = memory + 1;
  options.arena_bytes = NET_ARENA_BYTES(3) - 1;
  net_context* context;
  CHECK(net_context_create(weights, &options, &context) == EDGEINFER_ERROR_ARENA);
  ++options.arena_bytes;
  OK(net_context_create(weights, &options, &context));
  for (int run = 0; run < 2; ++run) {
    memset(options.arena, 0xff, options.arena_bytes);  // NaN everywhere.
    CHECK(gives(context, "old.expected"));
  }
  size_t changed = 0;
  for (size_t at = 0; at < options.arena_bytes; ++at) changed += memory[1 + at] != (char)0xff;
  CHECK(changed > 24 * 24 * 16);
  net_context_free(context);
  free(memory);
}

// Counts the threads of this process, or only those that may run on `core` alone.
static int count_threads(int core) {
  DIR* tasks = opendir("/proc/self/task");
  int count = 0;
  for (struct dirent* entry; (entry = readdir(tasks));) {
    cpu_set_t set;
    if (!atoi(entry->d_name) || sched_getaffinity(atoi(entry->d_name), sizeof set, &set)) continue;
    count += core < 0 || (CPU_COUNT(&set) == 1 && CPU_ISSET(core, &set));
  }
  closedir(tasks);
  return count;
}

static void threads_and_cores(void) {
  net_context* single = make_context(weights, 1);
  CHECK(gives(single, "old.expected") && count_threads(-1) == 1);

  const int core = sched_getcpu(), cores[] = {core, core, core, 100000};
  edgeinfer_options options = net_default_options();
  options.cores = cores;
  options.core_count = 4;
  options.spin_microseconds = 0;
  net_context* pinned;
  OK(net_context_create(weights, &options, &pinned));
  CHECK(net_context_threads(pinned) == 4 && count_threads(-1) == 4 && count_threads(core) >= 2);
  CHECK(gives(pinned, "old.expected"));

  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(core, &set);
  CHECK(sched_setaffinity(0, sizeof set, &set) == 0);
  net_context* automatic;
  OK(net_context_create(weights, NULL, &automatic));
  CHECK(net_context_threads(automatic) == 1);
  net_context_free(single);
  net_context_free(pinned);
  net_context_free(automatic);
}

static void denormals(void) {
  net_context* context = make_context(weights, 2);
  for (int at = 0; at < NET_INPUT_0_ELEMENTS; ++at) input[at] = FLT_MIN / 2;
  OK(net_infer(context, input, output));
  for (int at = 0; at < NET_OUTPUT_0_ELEMENTS; ++at) CHECK(output[at] == 0);
  volatile float least = FLT_MIN;
  CHECK(least / 2 > 0);
  net_context_free(context);
}

static void rounding_modes(void) {
  const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  float nearest[NET_OUTPUT_0_ELEMENTS];
  net_context* single = make_context(weights, 1);
  OK(net_infer(single, input, nearest));
  for (int mode = 0; mode < 3; ++mode) {
    fesetround(modes[mode]);
    // Its helpers inherit the mode.
    net_context* threaded = make_context(weights, 3);
    for (int turn = 0; turn < 2; ++turn) {
      feenableexcept(FE_INEXACT);
      const edgeinfer_status status = net_infer(turn ? threaded : single, input, output);
      fedisableexcept(FE_INEXACT);
      OK(status);
      CHECK(memcmp(output, nearest, sizeof nearest) == 0);
    }
    volatile float one = 1, tiny = FLT_EPSILON / 8;
    CHECK(modes[mode] == FE_UPWARD ? one + tiny > 1 : one - tiny < 1);
    net_context_free(threaded);
  }
  net_context_free(single);
}

static int refusals;

static void* infer_until_refused(void* context) {
  float own[NET_OUTPUT_0_ELEMENTS];
  for (int run = 0; run < 100000 && !__atomic_load_n(&refusals, __ATOMIC_RELAXED); ++run) {
    const edgeinfer_status status = net_infer(context, input, own);
    CHECK(status == EDGEINFER_OK || status == EDGEINFER_ERROR_BUSY);
    if (status) __atomic_store_n(&refusals, 1, __ATOMIC_RELAXED);
  }
  return NULL;
}

static void one_inference_at_a_time(void) {
  net_context* context = make_context(weights, 1);
  pthread_t other;
  CHECK(pthread_create(&other, NULL, infer_until_refused, context) == 0);
  infer_until_refused(context);
  pthread_join(other, NULL);
  CHECK(refusals && gives(context, "old.expected"));
  net_context_free(context);
}

static void pictures(void) {
  net_context* context = make_context(weights, 1);
  // 48x24 becomes 24x12, between bars of 6 rows.
  static uint8_t pixels[24][50][3];
  for (int y = 0; y < 24; ++y) {
    for (int x = 0; x < 48; ++x) pixels[y][x][0] = 255;
  }
  edgeinfer_frame frame = {0};
  frame.pixels = &pixels[0][0][0];
  frame.width = 48;
  frame.height = 24;
  frame.stride = sizeof pixels[0];
  frame.format = EDGEINFER_BGR;
  const char* problem;
  OK(net_preprocess(context, &frame, input, &problem));
  for (int at = 0; at < NET_INPUT_0_ELEMENTS; ++at) {
    const int channel = at / (24 * 24), y = at / 24 % 24;
    const float expected = y < 6 || y >= 18 ? 114 / 255.0f : channel == 2;
    CHECK(fabsf(input[at] - expected) < 1e-6f);
  }

  edgeinfer_box boxes[] = {{2, 8, 10, 12, 0.5f, 0}, {2, 8, 10, 13, 0.9f, 0}};
  CHECK(net_suppress_boxes(boxes, 2, 0.5f) == 1);
  OK(net_boxes_to_frame(&frame, boxes, 1));
  CHECK(boxes->left == 4 && boxes->top == 4 && boxes->right == 20 && boxes->bottom == 14);
  CHECK(net_find_boxes(NULL, 0, 0, boxes, 2) == 0 && net_top_classes(NULL, 3, NULL, 1) == 0);

  frame.format = (edgeinfer_pixel_format)99;
  CHECK(net_preprocess(context, &frame, input, &problem) == EDGEINFER_ERROR_PICTURE);
  CHECK(strstr(problem, "format"));
  CHECK(net_preprocess(NULL, &frame, input, NULL) == EDGEINFER_ERROR_ARGUMENT);
  CHECK(net_read_bmp("BM", 2, &frame, &problem) == EDGEINFER_ERROR_PICTURE && problem);
  CHECK(net_boxes_to_frame(&frame, boxes, 1) == EDGEINFER_ERROR_PICTURE);
  net_context_free(context);
}

#define CASE(name) \
  if (!strcmp(argv[1], #name)) chosen = name

int main(int argc, char** argv) {
  void (*chosen)(void) = NULL;
  CHECK(argc == 2);
  CASE(shapes);
  CASE(messages);
  CASE(bad_arguments);
  CASE(weights_from_memory);
  CASE(bad_updates_change_nothing);
  CASE(overwriting_the_file_changes_nothing);
  CASE(contexts_keep_their_weights);
  CASE(own_arena);
  CASE(threads_and_cores);
  CASE(denormals);
  CASE(rounding_modes);
  CASE(one_inference_at_a_time);
  CASE(pictures);
  CHECK(chosen);
  OK(net_weights_load("old.bin", &weights));
  chosen();
  net_weights_free(weights);
  return 0;
}
