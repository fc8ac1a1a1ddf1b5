// The sizes of a context's inferences, and the shapes that follow from them.
#pragma once

#include "ei/runtime/memory.h"
#include "ei/runtime/model.h"

namespace EI_NAMESPACE::runtime {

class Shapes {
 public:
  // False if memory has run out.
  bool start(const Model& model);

  // A shape for each input, or null for one that is fixed. After a failure nothing runs.
  Status set(const std::int64_t* const* shapes);

  // Bracket an inference. Between them the outputs have the shapes that they need room for, and
  // after them their true ones.
  Status begin();
  Status end();
  // For the layer that finds a size in its data.
  void found(int size, std::int64_t value);
  // For any layer that does not run.
  void skip(int layer);

  // Returns the sizes that the context keeps to their least.
  void reset();
  // As sizes(), but with the next inference's value of those that the context keeps.
  int* next_sizes() const { return next_sizes_; }

  const int* sizes() const { return sizes_; }
  const edgeinfer_tensor* inputs() const { return inputs_ ? inputs_ : model_->inputs.data; }
  const edgeinfer_tensor* outputs() const { return outputs_ ? outputs_ : model_->outputs.data; }
  Status status() const { return status_; }
  // Empty if nothing failed.
  const char* message() const { return message_; }

 private:
  Status read_shape(int input, const std::int64_t* shape, const int* axis_sizes);
  // Those that the sizes from `first` up to `end` settle.
  Status check_requirements(int first, int end);
  void shape_outputs(Span<Number> lengths);
  __attribute__((format(printf, 3, 4))) Status fail(Status status, const char* format, ...);

  const Model* model_ = nullptr;
  Pages memory_;
  int *sizes_ = nullptr, *next_sizes_ = nullptr;
  // Null if no size varies.
  edgeinfer_tensor *inputs_ = nullptr, *outputs_ = nullptr;
  bool is_set_ = true;
  Status status_ = EDGEINFER_OK;
  char message_[768] = {};
};

}  // namespace EI_NAMESPACE::runtime
