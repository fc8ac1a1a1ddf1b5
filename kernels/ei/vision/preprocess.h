// From a raw frame to a model's input.
#pragma once

#include "ei/vision/frame.h"
#include "ei/vision/number_type.h"
#include "ei/vision/taps.h"

namespace EI_NAMESPACE {

enum class Fit { stretch, crop, letterbox, corner_letterbox };
enum class Colour { rgb, bgr, grey };

struct Preprocessing {
  int width = 0, height = 0;  // The model's input, at its largest.
  // A side with a range is a multiple of `step` from its least up. 0: it is fixed.
  int least_width = 0, least_height = 0, step = 1;
  bool channels_last = false;
  NumberType element = NumberType::float32;
  Fit fit = Fit::stretch;
  Filter filter = Filter::bilinear;
  int shorter_side = 0;  // Before a crop. 0: the input's shorter side.
  int fill = 114;        // The grey level of a letterbox's bars.
  Colour colour = Colour::rgb;
  // In the model's channel order: value = level * gain + offset.
  float gain[3] = {1, 1, 1};
  float offset[3] = {0, 0, 0};
};

// The resized frame's size, and where its corner lies in the input: negative in a crop.
struct Placement {
  Index width, height, left, top;
};

// With the least input that holds the frame, once that is as large as the ranges allow. Here and
// below, the frame's sides are from 1 to kMaxFrameSide.
Preprocessing for_frame(const Preprocessing& preprocessing, int frame_width, int frame_height);

// For an input of one size.
Placement place(const Preprocessing& preprocessing, int frame_width, int frame_height);

// Writes one picture to `input` and returns null; or returns what is wrong with the frame, as a
// string literal. Allocates nothing, and takes under 64 KiB of stack.
const char* preprocess(const Preprocessing& preprocessing, const Frame& frame, void* input);
// The same for a region, which lies within the frame.
const char* preprocess(const Preprocessing& preprocessing, const Frame& frame, const Region& region,
                       void* input);

}  // namespace EI_NAMESPACE
