// Where a model's outputs hold its answers.
#pragma once

#include "ei/runtime/workers.h"
#include "ei/vision/number_type.h"

namespace EI_NAMESPACE {

using Outputs = const void* const*;

// Some numbers for each candidate, in one of the outputs. Offsets and steps are in elements.
struct Field {
  int values = 0;  // For each candidate. 0: the model has no such field.
  int output = 0;
  NumberType element = NumberType::float32;
  Index offset = 0, candidate_step = 0, value_step = 0;
  float scale = 1, zero_point = 0;  // Of a quantised output. The scale is positive.

  float real(float stored) const { return (stored - zero_point) * scale; }
  float at(Outputs outputs, Index candidate, Index value = 0) const;
  // Writes the highest value of each of `count` candidates. NaN is never the highest.
  void find_highest(Outputs outputs, Index first, int count, float* highest) const;
  // Adds `weight` times one value of each of `count` candidates to `sums`.
  void accumulate(Outputs outputs, Index first, int count, Index value, float weight,
                  float* sums) const;
};

enum class BoxFormat { cxcywh, xyxy, yxyx, xywh };

constexpr int kMaxGrids = 8;

struct Layout {
  int candidates = 0;
  Field count;  // One number: how many of the candidates are filled in.

  Field boxes;
  BoxFormat box_format = BoxFormat::cxcywh;
  float x_scale = 1, y_scale = 1;  // From boxes and keypoints to pixels of the input.
  // If there are any, each candidate is a cell of one of these grids, and its box is an offset from
  // the cell and the logarithm of a size, both in cells.
  struct Grid {
    int stride, columns, cells;
  } grids[kMaxGrids] = {};

  Field objectness;  // Multiplies the scores.
  Field scores;      // One for each class, or only one if `classes` names the class.
  Field classes;
  bool sigmoid = false;        // Objectness and scores are logits.
  bool probabilities = false;  // A classifier's scores need no softmax, whatever they add up to.
  bool suppress = true;        // False if the model leaves no duplicates.

  // A mask is where the sum of the prototypes, weighted by a candidate's coefficients, is positive.
  // The prototypes' "candidates" are their pixels, which cover the model's input.
  Field coefficients, prototypes;
  int mask_width = 0, mask_height = 0;

  Field keypoints;
  int keypoint_values = 3;  // x, y and perhaps a score.

  // These make the layout of the largest input into that of another, which has this size.
  void resize(int new_candidates, int width, int height);
  void resize_masks(int width, int height);
};

}  // namespace EI_NAMESPACE
