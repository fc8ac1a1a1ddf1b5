/* An application with two models. It writes their answers to $HOME/answers/PID, and stays. */
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "classifier.h"
#include "detector.h"

static float input[CLASSIFIER_INPUT_0_ELEMENTS];
static float scores[CLASSIFIER_OUTPUT_0_ELEMENTS], boxes[DETECTOR_OUTPUT_0_ELEMENTS];

int main(void) {
  detector_weights* detector = NULL;
  classifier_weights* classifier = NULL;
  detector_context* detecting = NULL;
  classifier_context* classifying = NULL;
  input[0] = 1;
  edgeinfer_status status = detector_weights_load("models/detector/weights.bin", &detector);
  if (!status) status = classifier_weights_load("models/classifier/weights.bin", &classifier);
  if (!status) status = detector_context_create(detector, NULL, &detecting);
  if (!status) status = classifier_context_create(classifier, NULL, &classifying);
  if (!status) status = detector_infer(detecting, input, boxes);
  if (!status) status = classifier_infer(classifying, input, scores);
  if (status) {
    fprintf(stderr, "camera: %s\n", detector_status_message(status));
    return 1;
  }

  char path[4096];
  snprintf(path, sizeof path, "%s/answers/%d", getenv("HOME"), (int)getpid());
  FILE* answers = fopen(path, "w");
  if (!answers) return 1;
  fprintf(answers, "%.9g %.9g\n", boxes[DETECTOR_OUTPUT_0_ELEMENTS - 1],
          scores[CLASSIFIER_OUTPUT_0_ELEMENTS - 1]);
  fclose(answers);
  /* As strict as Python's print. */
  if (puts("camera: started") < 0 || fflush(stdout)) return 1;

  if (access("crash", F_OK) == 0) {
    /* Not before the health check has seen it alive. */
    snprintf(path, sizeof path, "%s/seen/%d", getenv("HOME"), (int)getpid());
    while (access(path, F_OK) != 0) usleep(10000);
    usleep(300000);
    fputs("camera: lost the <sensor>\n", stderr);
    return 1;
  }
  for (;;) pause();
}
