#include "ei/runtime/shapes.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

namespace EI_NAMESPACE::runtime {
namespace {

constexpr int kUnknown = -1;

// `tensor` is `largest` with a shape of its own.
template <class Length>
void reshape(edgeinfer_tensor& tensor, const edgeinfer_tensor& largest, const Length& length) {
  auto* shape = const_cast<std::int64_t*>(tensor.shape);
  tensor.elements = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    shape[axis] = length(axis);
    tensor.elements *= static_cast<std::size_t>(shape[axis]);
  }
  tensor.bytes = largest.elements ? largest.bytes / largest.elements * tensor.elements : 0;
}

}  // namespace

bool Shapes::start(const Model& model) {
  model_ = &model;
  if (model.sizes.count == 0) return true;
  const auto tensors = static_cast<std::size_t>(model.inputs.count + model.outputs.count);
  const auto axes = static_cast<std::size_t>(model.input_sizes.count + model.output_lengths.count);
  const std::size_t bytes = tensors * sizeof *inputs_ + axes * sizeof(std::int64_t) +
                            2 * static_cast<std::size_t>(model.sizes.count) * sizeof *sizes_;
  if (!memory_.allocate(bytes)) return false;
  inputs_ = reinterpret_cast<edgeinfer_tensor*>(memory_.data());
  outputs_ = inputs_ + model.inputs.count;
  auto* lengths = reinterpret_cast<std::int64_t*>(inputs_ + tensors);
  edgeinfer_tensor* next = inputs_;
  const Span<edgeinfer_tensor> sides[] = {model.inputs, model.outputs};
  for (const Span<edgeinfer_tensor>& side : sides) {
    for (const edgeinfer_tensor& largest : side) {
      *next = largest;
      next++->shape = lengths;
      for (int axis = 0; axis < largest.rank; ++axis) *lengths++ = largest.shape[axis];
    }
  }
  sizes_ = reinterpret_cast<int*>(lengths);
  for (int size = 0; size < model.sizes.count; ++size) sizes_[size] = model.sizes[size].least;
  next_sizes_ = sizes_ + model.sizes.count;
  reset();
  is_set_ = model.given_sizes == 0;
  return true;
}

void Shapes::reset() {
  for (int size = 0; size < model_->sizes.count; ++size) {
    next_sizes_[size] = model_->sizes[size].least;
  }
}

Status Shapes::set(const std::int64_t* const* shapes) {
  const Model& model = *model_;
  status_ = EDGEINFER_OK;
  message_[0] = '\0';
  is_set_ = false;
  if (!shapes && model.inputs.count > 0) {
    return fail(EDGEINFER_ERROR_SHAPE, "each input needs a shape, with a length for each axis");
  }
  for (int size = 0; size < model.given_sizes; ++size) sizes_[size] = kUnknown;
  const int* axis_sizes = model.input_sizes.data;
  for (int input = 0; input < model.inputs.count; ++input) {
    if (read_shape(input, shapes[input], axis_sizes)) return status_;
    if (axis_sizes) axis_sizes += model.inputs[input].rank;
  }
  if (check_requirements(0, model.given_sizes)) return status_;
  for (int input = 0; inputs_ && input < model.inputs.count; ++input) {
    if (!shapes[input]) continue;
    reshape(inputs_[input], model.inputs[input], [&](int axis) { return shapes[input][axis]; });
  }
  shape_outputs(model.output_room);
  is_set_ = true;
  return EDGEINFER_OK;
}

Status Shapes::read_shape(int input, const std::int64_t* shape, const int* axis_sizes) {
  const edgeinfer_tensor& tensor = model_->inputs[input];
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const int size = axis_sizes ? axis_sizes[axis] : kFixed;
    if (!shape) {
      if (size == kFixed) continue;
      return fail(EDGEINFER_ERROR_SHAPE, "input '%.200s' varies, and needs a shape", tensor.name);
    }
    const long long length = shape[axis], most = tensor.shape[axis];
    const long long least = size == kFixed ? most : model_->sizes[size].least;
    if (length < least || length > most) {
      return fail(EDGEINFER_ERROR_SHAPE,
                  "input '%.200s' has length %lld on axis %d, which takes from %lld to %lld",
                  tensor.name, length, axis, least, most);
    }
    if (size == kFixed) continue;
    if (sizes_[size] != kUnknown && sizes_[size] != length) {
      return fail(EDGEINFER_ERROR_SHAPE,
                  "input '%.200s' has length %lld on axis %d, where an earlier axis has %s = %d",
                  tensor.name, length, axis, model_->sizes[size].name, sizes_[size]);
    }
    sizes_[size] = static_cast<int>(length);
  }
  return EDGEINFER_OK;
}

Status Shapes::begin() {
  const Model& model = *model_;
  if (!is_set_) {
    return status_ ? status_ : fail(EDGEINFER_ERROR_SHAPE, "the inputs' shapes have not been set");
  }
  status_ = EDGEINFER_OK;
  message_[0] = '\0';
  for (int size = model.given_sizes; size < model.sizes.count; ++size) {
    sizes_[size] = model.sizes[size].least;
  }
  shape_outputs(model.output_room);
  const int kept_end = model.given_sizes + model.kept_sizes.count;
  for (int size = model.given_sizes; size < kept_end; ++size) {
    const SizeRange& range = model.sizes[size];
    if (next_sizes_[size] < range.least || next_sizes_[size] > range.most) {
      return fail(EDGEINFER_ERROR_BOUND,
                  "%.300s has reached %d, outside its range of %d to %d; reset the state, or build "
                  "with a wider --shape",
                  range.source, next_sizes_[size], range.least, range.most);
    }
    sizes_[size] = next_sizes_[size];
  }
  return check_requirements(model.given_sizes, kept_end);
}

Status Shapes::end() {
  if (status_) return status_;
  shape_outputs(model_->output_lengths);
  for (int size = 0; size < model_->sizes.count; ++size) next_sizes_[size] = sizes_[size];
  int size = model_->given_sizes;
  for (const Number& kept : model_->kept_sizes)
    next_sizes_[size++] = static_cast<int>(kept.at(sizes_));
  return EDGEINFER_OK;
}

void Shapes::found(int size, std::int64_t value) {
  const SizeRange& range = model_->sizes[size];
  if (value < range.least || value > range.most) {
    fail(EDGEINFER_ERROR_BOUND, "%.300s finds a size of %lld, and its bound is %d; raise --bound",
         range.source, static_cast<long long>(value), range.most);
    return;
  }
  sizes_[size] = static_cast<int>(value);
  check_requirements(size, size + 1);
}

void Shapes::skip(int layer) {
  // Its size stays at the least, and what follows the branch that it is in may not suit that.
  const int size = model_->layers[layer].finds;
  if (size != kFixed) check_requirements(size, size + 1);
}

Status Shapes::check_requirements(int first, int end) {
  for (const Requirement& requirement : model_->requirements) {
    const int last = requirement.sizes[requirement.sizes.count - 1];
    if (last < first || last >= end || requirement.violation.at(sizes_) == 0) continue;
    fail(EDGEINFER_ERROR_SHAPE, "%.500s", requirement.text);
    const char* joint = ", and ";
    for (const int size : requirement.sizes) {
      const std::size_t used = strlen(message_);
      snprintf(message_ + used, sizeof message_ - used, "%s%s = %d", joint,
               model_->sizes[size].name, sizes_[size]);
      joint = ", ";
    }
    return status_;
  }
  return EDGEINFER_OK;
}

void Shapes::shape_outputs(Span<Number> lengths) {
  const Number* next = lengths.data;
  for (int output = 0; outputs_ && output < model_->outputs.count; ++output) {
    reshape(outputs_[output], model_->outputs[output], [&](int) { return next++->at(sizes_); });
  }
}

Status Shapes::fail(Status status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message_, sizeof message_, format, arguments);
  va_end(arguments);
  return status_ = status;
}

}  // namespace EI_NAMESPACE::runtime
