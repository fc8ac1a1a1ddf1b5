#pragma once

#include "ei/config.h"

namespace EI_NAMESPACE::runtime {

struct Arguments {
  int threads = 0;
  int runs = 1;
  int warmup = 0;
  int samples = 0;
  double duration_seconds = 0;
  const char* weights = nullptr;
  const char* input = nullptr;
  const char* output = nullptr;
  const char* dump = nullptr;
  const char* image = nullptr;
  const char* check = nullptr;
  static constexpr int kMostShapes = 256;
  const char* shapes[kMostShapes] = {};
  int shape_count = 0;
  const char* predict = nullptr;
  const char* decode = nullptr;
  float confidence = 0.25f;
  float iou = 0.7f;
  int max_detections = 300;
  bool masks = false;
  bool layers = false;
  bool serve = false;
};

// Ends the runner on bad usage, and after --help.
Arguments parse_arguments(int count, char** words);

// A number of runs, as --runs and --serve take it.
int parse_runs(const char* what, const char* text);

}  // namespace EI_NAMESPACE::runtime
