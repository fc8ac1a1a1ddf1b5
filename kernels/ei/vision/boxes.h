// A detector's boxes: non-maximum suppression, and the way back to the frame.
#pragma once

#include "ei/vision/layout.h"
#include "ei/vision/preprocess.h"

namespace EI_NAMESPACE {

struct Box {
  float left, top, right, bottom;
  float score;
  int label;
};

struct Detection {
  float left, top, right, bottom;
  float score;
  int label;
  int candidate;
};

// A detector's output. Each candidate has four coordinates, in pixels of the model's input,
// perhaps an objectness, and a score for each class.
struct Candidates {
  const float* values = nullptr;
  int count = 0;
  int classes = 0;
  bool fields_first = true;  // fields x count, as in YOLOv8; else count x fields, as in YOLOv5.
  bool objectness = false;   // Multiplies the class scores, as in YOLOv5.
  bool corners = false;      // Left, top, right, bottom; else centre x, centre y, width, height.
};

// Takes each candidate's best class, if it scores at least `min_score`. From the highest score
// down, keeps a box unless its intersection over union with a kept box of that class is above
// `max_overlap`. Stops at `capacity` boxes and returns how many it wrote.
int find_boxes(const Candidates& candidates, float min_score, float max_overlap, Box* boxes,
               int capacity);

// The same for any layout.
int find_detections(const Layout& layout, Outputs outputs, float min_score, float max_overlap,
                    Detection* found, int capacity);

// The same suppression, in place, for boxes that the caller decoded. Returns how many are left.
int suppress_boxes(Box* boxes, int count, float max_overlap);

// From pixels of the model's input to pixels of the frame, clipped to the region that it saw.
struct AxisMapping {
  double input_size;
  double corner, resized_size;  // Of the region, in the input.
  double start, size;           // Of the region, in the frame.

  double clip(double pixel) const {
    return pixel < start ? start : pixel > start + size ? start + size : pixel;
  }
  float operator()(float value) const {
    return static_cast<float>(clip(start + (value - corner) / resized_size * size));
  }
};

struct FrameMapping {
  AxisMapping x, y;

  template <class AnyBox>
  void apply(AnyBox& box) const {
    box.left = x(box.left);
    box.top = y(box.top);
    box.right = x(box.right);
    box.bottom = y(box.bottom);
  }
};

FrameMapping map_to_frame(const Preprocessing& preprocessing, const Region& region);

// The same for one box and a whole frame.
Box box_in_frame(const Preprocessing& preprocessing, int frame_width, int frame_height, Box box);

}  // namespace EI_NAMESPACE
