/* The types that the C APIs of all models share. Members and values are only ever added. */
#ifndef EDGEINFER_TYPES_H
#define EDGEINFER_TYPES_H

#include <stddef.h>
#include <stdint.h>

#define EDGEINFER_API_VERSION 1

typedef enum edgeinfer_status {
  EDGEINFER_OK = 0,
  EDGEINFER_ERROR_ARGUMENT = 1,
  EDGEINFER_ERROR_CPU = 2,
  EDGEINFER_ERROR_MEMORY = 3,
  EDGEINFER_ERROR_THREADS = 4,
  EDGEINFER_ERROR_FILE = 5, /* errno tells why. */
  EDGEINFER_ERROR_WEIGHTS_MAGIC = 6,
  EDGEINFER_ERROR_WEIGHTS_VERSION = 7,
  EDGEINFER_ERROR_WEIGHTS_BYTE_ORDER = 8,
  EDGEINFER_ERROR_WEIGHTS_STRUCTURE = 9,
  EDGEINFER_ERROR_WEIGHTS_SIZE = 10,
  EDGEINFER_ERROR_WEIGHTS_CHECKSUM = 11,
  EDGEINFER_ERROR_ARENA = 12,
  EDGEINFER_ERROR_BUSY = 13,
  EDGEINFER_ERROR_OVERLAP = 14,
  EDGEINFER_ERROR_PICTURE = 15,
  EDGEINFER_ERROR_NAN = 16,         /* Debug builds only. */
  EDGEINFER_ERROR_OVERWRITTEN = 17, /* Debug builds only. */
  EDGEINFER_ERROR_SHAPE = 18,
  EDGEINFER_ERROR_BOUND = 19
} edgeinfer_status;

/* The numbers are those of ONNX's TensorProto.DataType. */
typedef enum edgeinfer_type {
  EDGEINFER_FLOAT32 = 1,
  EDGEINFER_UINT8 = 2,
  EDGEINFER_INT8 = 3,
  EDGEINFER_UINT16 = 4,
  EDGEINFER_INT16 = 5,
  EDGEINFER_INT32 = 6,
  EDGEINFER_INT64 = 7,
  EDGEINFER_BOOL = 9,     /* One byte, 0 or 1. */
  EDGEINFER_FLOAT16 = 10, /* The bits of an IEEE binary16, in a uint16_t. */
  EDGEINFER_FLOAT64 = 11,
  EDGEINFER_UINT32 = 12,
  EDGEINFER_UINT64 = 13
} edgeinfer_type;

/* An input or output: dense, with its last axis innermost. */
typedef struct edgeinfer_tensor {
  const char* name;
  edgeinfer_type type;
  int rank;
  const int64_t* shape;
  size_t elements;
  size_t bytes;
} edgeinfer_tensor;

#define EDGEINFER_MAX_THREADS 64

/* Start from the model's default_options() and change what you need. */
typedef struct edgeinfer_options {
  /* Counts the calling thread. 0: one for each of `cores`, or else for each big core that the
     calling thread may run on, as far as the cgroup's CPU quota goes. */
  int threads;
  /* How long an idle thread spins before it sleeps. */
  int spin_microseconds;
  /* Thread i is pinned to cores[i % core_count] if the system allows. Thread 0 is the caller's
     and is left alone. */
  const int* cores;
  int core_count;
  /* The caller's own working memory, of at least arena_bytes(threads), at any address. It holds
     nothing between inferences. NULL: the context allocates it. */
  void* arena;
  size_t arena_bytes;
  uint64_t reserved[4]; /* Zero. */
} edgeinfer_options;

/* How many pages of memory a layer's tensors lie on. */
typedef struct edgeinfer_pages {
  size_t arena;
  size_t weights;
  size_t caller; /* The inputs and outputs. */
} edgeinfer_pages;

/* Bytes in memory order. Alpha and X are ignored. */
typedef enum edgeinfer_pixel_format {
  EDGEINFER_RGB = 0,
  EDGEINFER_BGR = 1,
  EDGEINFER_RGBA = 2,
  EDGEINFER_BGRA = 3,
  EDGEINFER_GREY = 4,
  EDGEINFER_NV12 = 5,
  EDGEINFER_I420 = 6,
  EDGEINFER_YUYV = 7,
  EDGEINFER_PALETTE = 8,
  EDGEINFER_XBGR = 9
} edgeinfer_pixel_format;

/* BT601 and BT709 have luma from 16 to 235; JPEG is BT.601 with luma from 0 to 255. */
typedef enum edgeinfer_yuv_encoding {
  EDGEINFER_BT601 = 0,
  EDGEINFER_BT709 = 1,
  EDGEINFER_JPEG = 2
} edgeinfer_yuv_encoding;

/* A picture in the caller's memory. Start from all zeros and set what applies. */
typedef struct edgeinfer_frame {
  const uint8_t* pixels; /* The top row. */
  int width, height;
  /* Bytes from a row to the one below it. 0: no padding. Negative if stored bottom up. */
  ptrdiff_t stride;
  edgeinfer_pixel_format format;
  edgeinfer_yuv_encoding encoding;
  /* NV12's UV plane, or I420's U and V planes. NULL: straight after the plane before. */
  const uint8_t* chroma[2];
  ptrdiff_t chroma_stride; /* 0: `stride` for NV12, and half of it for I420. */
  const uint8_t* palette;  /* Blue, green, red and an unused byte for each entry. */
  int palette_size;
} edgeinfer_frame;

typedef struct edgeinfer_class {
  int index;
  float score; /* As the model gave it. */
  /* The softmax of the scores; or the score itself, if all are from 0 to 1 and add up to 1. */
  float probability;
} edgeinfer_class;

typedef struct edgeinfer_box {
  float left, top, right, bottom;
  float score;
  int label;
} edgeinfer_box;

/* A detector's output. Each candidate has four coordinates, in pixels of the model's input,
   perhaps an objectness, and a score for each class. */
typedef struct edgeinfer_candidates {
  const float* values;
  int count;
  int classes;
  int fields_first; /* 1: fields x count, as in YOLOv8. 0: count x fields, as in YOLOv5. */
  int objectness;   /* 1: an objectness multiplies the class scores, as in YOLOv5. */
  int corners;      /* 1: left, top, right, bottom. 0: centre x, centre y, width, height. */
} edgeinfer_candidates;

#endif
