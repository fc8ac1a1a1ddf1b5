// Written against the release's header. Never edit it to follow a change.
// Usage: in_c WEIGHTS PICTURE.bmp. Prints the best class's label, then the scores.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"

#define CHECK(condition) \
  if (!(condition)) return fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

static unsigned char file[1 << 16];
static float input[NET_INPUT_0_ELEMENTS], scores[NET_OUTPUT_0_ELEMENTS];

int main(int count, char** arguments) {
  CHECK(count == 3 && !net_missing_cpu_feature());
  CHECK(net_api_version() >= 1 && net_input_count() == 1 && net_output_count() == 1);
  CHECK(!strcmp(net_input(0)->name, "image") && net_input(0)->type == EDGEINFER_FLOAT32);
  CHECK(net_input(0)->rank == 4 && net_input(0)->shape[3] == NET_PICTURE_WIDTH && !net_input(1));
  CHECK(net_output(0)->bytes == sizeof scores && net_label_count() == NET_LABEL_COUNT);
  CHECK(net_layer_name(net_layer_count() - 1) && !net_layer_name(net_layer_count()));

  net_weights* weights = NULL;
  CHECK(net_weights_load("", &weights) == EDGEINFER_ERROR_FILE);
  CHECK(net_weights_load(arguments[2], &weights) == EDGEINFER_ERROR_WEIGHTS_MAGIC);
  CHECK(net_weights_load(arguments[1], &weights) == EDGEINFER_OK);

  edgeinfer_options options = net_default_options();
  options.threads = 2;
  options.arena_bytes = net_arena_bytes(2);
  options.arena = malloc(options.arena_bytes);
  net_context* context = NULL;
  CHECK(net_context_create(weights, &options, &context) == EDGEINFER_OK);
  CHECK(net_context_threads(context) == 2);

  FILE* picture = fopen(arguments[2], "rb");
  const size_t bytes = fread(file, 1, sizeof file, picture);
  fclose(picture);
  edgeinfer_frame frame;
  CHECK(net_read_bmp(file, bytes, &frame, NULL) == EDGEINFER_OK);
  CHECK(net_preprocess(context, &frame, input, NULL) == EDGEINFER_OK);
  CHECK(net_weights_update(weights, arguments[1]) == EDGEINFER_OK);
  CHECK(net_infer(context, input, scores) == EDGEINFER_OK);

  // The second box overlaps the first by nine tenths.
  const float values[] = {0, 0, 10, 10, 0.9f, 0, 0, 10, 9, 0.8f, 20, 20, 30, 40, 0.7f};
  const edgeinfer_candidates candidates = {
      .values = values, .count = 3, .classes = 1, .corners = 1};
  edgeinfer_box boxes[3];
  CHECK(net_find_boxes(&candidates, 0.5f, 0.5f, boxes, 3) == 2);
  CHECK(net_boxes_to_frame(&frame, boxes, 2) == EDGEINFER_OK && boxes[1].bottom == frame.height);

  edgeinfer_class best[2];
  CHECK(net_top_classes(scores, NET_OUTPUT_0_ELEMENTS, best, 2) == 2);
  CHECK(best[1].score == scores[best[1].index]);
  puts(net_label(best[0].index));
  for (int i = 0; i < NET_OUTPUT_0_ELEMENTS; ++i) printf("%.9g\n", scores[i]);

  net_context_free(context);
  net_weights_free(weights);
  free(options.arena);
  return 0;
}
