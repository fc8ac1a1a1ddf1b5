// Prints the five best classes of a BMP file.
#include <stdio.h>
#include <stdlib.h>

#include "classifier.h"

static float input[CLASSIFIER_INPUT_0_ELEMENTS];
static float scores[CLASSIFIER_OUTPUT_0_ELEMENTS];

static void stop(const char* subject, const char* problem) {
  fprintf(stderr, "%s: %s\n", subject, problem);
  exit(1);
}

static void check(const char* subject, edgeinfer_status status) {
  if (status != EDGEINFER_OK) stop(subject, classifier_status_message(status));
}

static void* read_file(const char* path, size_t* bytes) {
  FILE* file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END) != 0) stop(path, "cannot be opened");
  const long size = ftell(file);
  void* content = size > 0 ? malloc((size_t)size) : NULL;
  if (!content) stop(path, "cannot be read");
  rewind(file);
  *bytes = fread(content, 1, (size_t)size, file);
  fclose(file);
  return content;
}

int main(int argc, char** argv) {
  if (argc != 3) stop("usage", "classify WEIGHTS PHOTO.bmp");

  classifier_weights* weights;
  classifier_context* context;
  check(argv[1], classifier_weights_load(argv[1], &weights));
  check("context", classifier_context_create(weights, NULL, &context));

  size_t bytes;
  void* file = read_file(argv[2], &bytes);
  edgeinfer_frame frame;
  const char* problem;
  if (classifier_read_bmp(file, bytes, &frame, &problem) != EDGEINFER_OK ||
      classifier_preprocess(context, &frame, input, &problem) != EDGEINFER_OK) {
    stop(argv[2], problem);
  }
  check("inference", classifier_infer(context, input, scores));

  edgeinfer_class best[5];
  const int count = classifier_top_classes(scores, CLASSIFIER_OUTPUT_0_ELEMENTS, best, 5);
  for (int rank = 0; rank < count; ++rank) {
    const char* label = classifier_label(best[rank].index);
    printf("%4d  %5.1f%%  %s\n", best[rank].index, 100 * best[rank].probability,
           label ? label : "");
  }

  free(file);
  classifier_context_free(context);
  classifier_weights_free(weights);
  return 0;
}
