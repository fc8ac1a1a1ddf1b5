// From a frame to answers: preprocessing, inference and decoding. The C header documents each call.
#pragma once

#include "ei/runtime/context.h"
#include "ei/runtime/edgeinfer_predict.h"
#include "ei/vision/boxes.h"
#include "ei/vision/classes.h"

namespace EI_NAMESPACE::runtime {

struct TaskDescription {
  edgeinfer_task task;
  Layout layout;

  int keypoint_count() const { return layout.keypoints.values / layout.keypoint_values; }
};

// Only a bundle that has a task defines it.
extern const TaskDescription kTask;

edgeinfer_predict_options default_predict_options();

// Where the caller wants the answers, and a message if there are none.
struct Answers {
  edgeinfer_detection* found;
  int capacity;
  int* count;
  const char** problem;

  Status fail(Status status, const char* fault = nullptr) const;
};

class Predictor {
 public:
  static Status open(const Model& model, const TaskDescription& task, Context& context,
                     Predictor** opened);

  // These allocate nothing. Any pointer may be null.
  Status predict(const edgeinfer_frame* frame, const edgeinfer_predict_options* options,
                 const Answers& answers);
  Status decode(Outputs outputs, int frame_width, int frame_height,
                const edgeinfer_predict_options* options, const Answers& answers);
  Status keypoints(const edgeinfer_detection* found, int count, edgeinfer_keypoint* points) const;
  Status paint(const edgeinfer_detection* found, std::uint8_t value, std::uint8_t* image,
               Index stride);

  // Of an output for a frame of this size, which is a valid one. Not during a prediction.
  std::size_t output_bytes(int output, int frame_width, int frame_height);

 private:
  std::size_t lay_out(std::byte* memory);
  void size_input(int frame_width, int frame_height);
  void size_layout();
  int output_length(int output, int axis) const;
  std::size_t output_elements(int output) const;
  template <class Step>
  Status answer(int width, int height, const edgeinfer_predict_options* options,
                const Answers& answers, const Step& make_outputs);
  int classify(const Region& region, const Answers& answers);
  int detect(const edgeinfer_predict_options& options, const Answers& answers) const;
  bool is_current(const edgeinfer_detection& found) const;

  const Model* model_ = nullptr;
  const TaskDescription* task_ = nullptr;
  Context* context_ = nullptr;
  std::atomic<bool> busy_{false};

  Pages pages_;
  void* input_ = nullptr;
  void** own_outputs_ = nullptr;
  float* scratch_ = nullptr;  // A classifier's scores, or a mask's sums.
  ClassScore* best_classes_ = nullptr;

  // Of the latest call, if it succeeded.
  std::int64_t shape_[4] = {};
  int* sizes_ = nullptr;
  Layout layout_;
  const void** outputs_ = nullptr;
  FrameMapping mapping_{};
  int frame_width_ = 0;
};

}  // namespace EI_NAMESPACE::runtime
