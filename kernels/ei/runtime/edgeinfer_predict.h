/* The types with which all models predict. Members and values are only ever added. */
#ifndef EDGEINFER_PREDICT_H
#define EDGEINFER_PREDICT_H

#include <stdint.h>

typedef enum edgeinfer_task {
  EDGEINFER_CLASSIFY = 1,
  EDGEINFER_DETECT = 2,
  EDGEINFER_SEGMENT = 3,
  EDGEINFER_POSE = 4
} edgeinfer_task;

/* A part of a frame, in pixels. The column `right` and the row `bottom` are outside it. */
typedef struct edgeinfer_region {
  int left, top, right, bottom;
} edgeinfer_region;

/* Start from the model's default_predict_options() and change what you need. */
typedef struct edgeinfer_predict_options {
  /* A box is kept if it scores above this. A classifier gives its best classes regardless. */
  float confidence;
  /* A box is dropped if its intersection over union with a better one of its class is above this.
     Ignored if the model removes duplicates itself. */
  float iou;
  /* The model sees only this part, clipped to the frame. NULL: the whole frame. */
  const edgeinfer_region* region;
  uint64_t reserved[4]; /* Zero. */
} edgeinfer_predict_options;

/* One answer, in pixels of the whole frame. A classifier's box is the region. */
typedef struct edgeinfer_detection {
  float left, top, right, bottom;
  float score;
  int label;     /* The class. */
  int candidate; /* Its place in the model's output. */
} edgeinfer_detection;

typedef struct edgeinfer_keypoint {
  float x, y;
  float score; /* 1 if the model gives none. */
} edgeinfer_keypoint;

#endif
