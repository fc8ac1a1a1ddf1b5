// ei/vision/ in the types of the C API, whose header documents each call. Any pointer may be null.
#pragma once

#include "ei/runtime/model.h"
#include "ei/vision/preprocess.h"

namespace EI_NAMESPACE::runtime {

Frame frame_of(const edgeinfer_frame& frame);

Status frame_from_bmp(const void* file, std::size_t bytes, edgeinfer_frame* frame,
                      const char** problem);
Status picture_shape(const Model& model, int frame_width, int frame_height, std::int64_t* shape);
Status input_from_frame(const Model& model, const edgeinfer_frame* frame, void* input,
                        const char** problem);
// Both steps, for one picture of the input. Returns what is wrong with the file, or null, its
// size and the input's shape.
const char* input_from_bmp(const Model& model, const void* file, std::size_t bytes, void* input,
                           int* width, int* height, std::int64_t* shape);

int boxes_from_candidates(const edgeinfer_candidates* candidates, float min_score,
                          float max_overlap, edgeinfer_box* boxes, int capacity);
int suppress(edgeinfer_box* boxes, int count, float max_overlap);
Status boxes_to_frame(const Model& model, const edgeinfer_frame* frame, edgeinfer_box* boxes,
                      int count);

}  // namespace EI_NAMESPACE::runtime
