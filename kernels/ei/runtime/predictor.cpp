#include "ei/runtime/predictor.h"

#include <math.h>
#include <string.h>

#include "ei/runtime/pictures.h"
#include "ei/vision/masks.h"

namespace EI_NAMESPACE::runtime {
namespace {

static_assert(sizeof(Detection) == sizeof(edgeinfer_detection) &&
              offsetof(Detection, score) == offsetof(edgeinfer_detection, score) &&
              offsetof(Detection, candidate) == offsetof(edgeinfer_detection, candidate));

const char* fault_of(const edgeinfer_predict_options& options) {
  if (!(options.confidence >= 0 && options.confidence <= 1))
    return "confidence must be from 0 to 1";
  if (!(options.iou >= 0 && options.iou <= 1)) return "iou must be from 0 to 1";
  for (const std::uint64_t word : options.reserved) {
    if (word) return "the options must start from default_predict_options()";
  }
  return nullptr;
}

Region clipped(const edgeinfer_region* wanted, int width, int height) {
  if (!wanted) return {0, 0, width, height};
  const auto clip = [](int value, int size) { return static_cast<int>(max(0, min(value, size))); };
  const int left = clip(wanted->left, width), top = clip(wanted->top, height);
  return {left, top, clip(wanted->right, width) - left, clip(wanted->bottom, height) - top};
}

}  // namespace

edgeinfer_predict_options default_predict_options() { return {0.25f, 0.7f, nullptr, {}}; }

Status Answers::fail(Status status, const char* fault) const {
  if (count) *count = 0;
  if (problem) *problem = fault ? fault : status_message(status);
  return status;
}

Status Predictor::open(const Model& model, const TaskDescription& task, Context& context,
                       Predictor** opened) {
  auto* predictor = create<Predictor>();
  if (!predictor) return EDGEINFER_ERROR_MEMORY;
  predictor->model_ = &model;
  predictor->task_ = &task;
  predictor->context_ = &context;
  predictor->layout_ = task.layout;
  const std::size_t bytes = predictor->lay_out(nullptr);
  if (!predictor->pages_.allocate(bytes)) {
    destroy(predictor);
    return EDGEINFER_ERROR_MEMORY;
  }
  predictor->pages_.populate(0, bytes);
  predictor->lay_out(predictor->pages_.data());
  *opened = predictor;
  return EDGEINFER_OK;
}

// Returns the bytes that the buffers take. Without `memory`, it only counts them.
std::size_t Predictor::lay_out(std::byte* memory) {
  std::size_t used = 0;
  const auto take = [&](std::size_t bytes) -> void* {
    const std::size_t start =
        (used + model_->alignment - 1) / model_->alignment * model_->alignment;
    used = start + bytes;
    return memory ? memory + start : nullptr;
  };
  const auto pointers = sizeof(void*) * static_cast<std::size_t>(model_->outputs.count);
  outputs_ = static_cast<const void**>(take(pointers));
  own_outputs_ = static_cast<void**>(take(pointers));
  sizes_ = static_cast<int*>(take(sizeof(int) * static_cast<std::size_t>(model_->sizes.count)));
  input_ = take(model_->inputs[0].bytes);
  for (int index = 0; index < model_->outputs.count; ++index) {
    void* output = take(model_->outputs[index].bytes);
    if (memory) own_outputs_[index] = output;
  }
  const Layout& layout = task_->layout;
  const Index classes = task_->task == EDGEINFER_CLASSIFY ? layout.scores.values : 0;
  const auto floats = static_cast<std::size_t>(classes + mask_scratch(layout));
  scratch_ = static_cast<float*>(take(sizeof(float) * floats));
  best_classes_ =
      static_cast<ClassScore*>(take(sizeof(ClassScore) * static_cast<std::size_t>(classes)));
  return used;
}

void Predictor::size_input(int frame_width, int frame_height) {
  picture_shape(*model_, frame_width, frame_height, shape_);
  for (int axis = 0; model_->given_sizes > 0 && axis < 4; ++axis) {
    const int size = model_->input_sizes[axis];
    if (size != kFixed) sizes_[size] = static_cast<int>(shape_[axis]);
  }
}

// The outputs of a model with a task depend on no size but its input's.
int Predictor::output_length(int output, int axis) const {
  for (int earlier = 0; earlier < output; ++earlier) axis += model_->outputs[earlier].rank;
  return static_cast<int>(model_->output_lengths[axis].at(sizes_));
}

std::size_t Predictor::output_elements(int output) const {
  if (model_->given_sizes == 0) return model_->outputs[output].elements;
  std::size_t elements = 1;
  for (int axis = 0; axis < model_->outputs[output].rank; ++axis) {
    elements *= static_cast<std::size_t>(output_length(output, axis));
  }
  return elements;
}

std::size_t Predictor::output_bytes(int output, int frame_width, int frame_height) {
  size_input(frame_width, frame_height);
  const edgeinfer_tensor& largest = model_->outputs[output];
  return largest.elements ? largest.bytes / largest.elements * output_elements(output) : 0;
}

void Predictor::size_layout() {
  if (model_->given_sizes == 0 || task_->task == EDGEINFER_CLASSIFY) return;
  layout_ = task_->layout;
  const int boxes = layout_.boxes.output, first_side = model_->preprocessing->channels_last ? 1 : 2;
  const auto each = model_->outputs[boxes].elements / static_cast<std::size_t>(layout_.candidates);
  layout_.resize(static_cast<int>(output_elements(boxes) / each),
                 static_cast<int>(shape_[first_side + 1]), static_cast<int>(shape_[first_side]));
  if (const Field& prototypes = layout_.prototypes; prototypes.values) {
    const int rows = prototypes.value_step == 1 ? 1 : 2;
    layout_.resize_masks(output_length(prototypes.output, rows + 1),
                         output_length(prototypes.output, rows));
  }
}

// make_outputs(region) fills in outputs_, or fails `answers`.
template <class Step>
Status Predictor::answer(int width, int height, const edgeinfer_predict_options* given,
                         const Answers& answers, const Step& make_outputs) {
  if (!answers.count || answers.capacity < 0 || (!answers.found && answers.capacity > 0)) {
    return answers.fail(EDGEINFER_ERROR_ARGUMENT);
  }
  const edgeinfer_predict_options options = given ? *given : default_predict_options();
  if (const char* fault = fault_of(options)) return answers.fail(EDGEINFER_ERROR_ARGUMENT, fault);
  if (const char* fault = size_fault(width, height)) {
    return answers.fail(EDGEINFER_ERROR_PICTURE, fault);
  }
  const Region region = clipped(options.region, width, height);
  if (region.width < 1 || region.height < 1) {
    return answers.fail(EDGEINFER_ERROR_PICTURE,
                        "the region has no pixel of the frame: give left, top, right and bottom");
  }
  if (busy_.exchange(true, std::memory_order_acquire)) return answers.fail(EDGEINFER_ERROR_BUSY);
  const FixedFloatMode float_mode;
  size_input(region.width, region.height);
  size_layout();
  const Status status = make_outputs(region);
  frame_width_ = status ? 0 : width;
  if (!status) {
    mapping_ = map_to_frame(*model_->preprocessing, region);
    const bool classifies = task_->task == EDGEINFER_CLASSIFY;
    *answers.count = classifies ? classify(region, answers) : detect(options, answers);
    if (answers.problem) *answers.problem = nullptr;
  }
  busy_.store(false, std::memory_order_release);
  return status;
}

Status Predictor::predict(const edgeinfer_frame* frame, const edgeinfer_predict_options* options,
                          const Answers& answers) {
  if (!frame) return answers.fail(EDGEINFER_ERROR_ARGUMENT);
  return answer(frame->width, frame->height, options, answers, [&](const Region& region) {
    if (const char* fault = preprocess(*model_->preprocessing, frame_of(*frame), region, input_)) {
      return answers.fail(EDGEINFER_ERROR_PICTURE, fault);
    }
    const std::int64_t* shape = shape_;
    if (const Status status = context_->set_shapes(&shape)) return answers.fail(status);
    if (const Status status = context_->run(&input_, own_outputs_)) return answers.fail(status);
    for (int index = 0; index < model_->outputs.count; ++index) {
      outputs_[index] = own_outputs_[index];
    }
    return EDGEINFER_OK;
  });
}

Status Predictor::decode(Outputs outputs, int frame_width, int frame_height,
                         const edgeinfer_predict_options* options, const Answers& answers) {
  if (!outputs) return answers.fail(EDGEINFER_ERROR_ARGUMENT);
  return answer(frame_width, frame_height, options, answers, [&](const Region&) {
    for (int index = 0; index < model_->outputs.count; ++index) {
      if (!usable(outputs[index], model_->outputs[index])) {
        return answers.fail(EDGEINFER_ERROR_ARGUMENT);
      }
      outputs_[index] = outputs[index];
    }
    return EDGEINFER_OK;
  });
}

int Predictor::classify(const Region& region, const Answers& answers) {
  const Layout& layout = task_->layout;
  const int classes = layout.scores.values;
  for (int label = 0; label < classes; ++label) {
    scratch_[label] = layout.scores.at(outputs_, 0, label);
  }
  const int count = top_classes(scratch_, classes, best_classes_,
                                static_cast<int>(min(answers.capacity, classes)));
  for (int rank = 0; rank < count; ++rank) {
    const ClassScore& best = best_classes_[rank];
    answers.found[rank] = {static_cast<float>(region.left),
                           static_cast<float>(region.top),
                           static_cast<float>(region.left + region.width),
                           static_cast<float>(region.top + region.height),
                           layout.probabilities ? best.score : best.probability,
                           best.index,
                           0};
  }
  return count;
}

int Predictor::detect(const edgeinfer_predict_options& options, const Answers& answers) const {
  // Strictly above, so that the rows of zeros with which models pad their answers never count.
  // The least normal number stands in for the next after 0, since subnormals may be flushed.
  const float min_score = fmaxf(nextafterf(options.confidence, 2), 0x1p-126f);
  auto* found = reinterpret_cast<Detection*>(answers.found);
  const int count =
      find_detections(layout_, outputs_, min_score, options.iou, found, answers.capacity);
  for (int index = 0; index < count; ++index) mapping_.apply(found[index]);
  return count;
}

bool Predictor::is_current(const edgeinfer_detection& found) const {
  return frame_width_ > 0 && found.candidate >= 0 && found.candidate < layout_.candidates;
}

Status Predictor::keypoints(const edgeinfer_detection* found, int count,
                            edgeinfer_keypoint* points) const {
  const Layout& layout = layout_;
  if (!layout.keypoints.values || count < 0 || (count > 0 && !(found && points))) {
    return EDGEINFER_ERROR_ARGUMENT;
  }
  for (int index = 0; index < count; ++index) {
    if (!is_current(found[index])) return EDGEINFER_ERROR_ARGUMENT;
    for (int first = 0; first < layout.keypoints.values; first += layout.keypoint_values) {
      const auto value = [&](int number) {
        return layout.keypoints.at(outputs_, found[index].candidate, first + number);
      };
      *points++ = {mapping_.x(value(0) * layout.x_scale), mapping_.y(value(1) * layout.y_scale),
                   layout.keypoint_values > 2 ? value(2) : 1.0f};
    }
  }
  return EDGEINFER_OK;
}

Status Predictor::paint(const edgeinfer_detection* found, std::uint8_t value, std::uint8_t* image,
                        Index stride) {
  if (!stride) stride = frame_width_;
  if (!task_->layout.prototypes.values || !found || !image || !is_current(*found) ||
      (stride < frame_width_ && stride > -frame_width_)) {
    return EDGEINFER_ERROR_ARGUMENT;
  }
  const FixedFloatMode float_mode;
  Detection detection;
  memcpy(&detection, found, sizeof detection);
  paint_mask(layout_, outputs_, mapping_, detection, scratch_, value, image, stride);
  return EDGEINFER_OK;
}

}  // namespace EI_NAMESPACE::runtime
