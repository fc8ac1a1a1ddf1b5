// The loaded model with its inputs and outputs. Every failure ends the runner with a message.
#pragma once

#include <stdio.h>

#include "ei/runtime/context.h"
#include "runner/state.h"
#include "runner/tensor_file.h"

namespace EI_NAMESPACE::runtime {

double now_ms();

// Whether this model's tensor files have shapes.
inline bool has_shapes() { return kModel.sizes.count > 0; }

class Session {
 public:
  Session(const char* weights_path, int threads);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // A shape that the model does not take is refused by run().
  void set_shapes(const std::int64_t* const* shapes) { context_->set_shapes(shapes); }
  // The other inputs keep their shapes.
  void reshape_input(int index, const std::int64_t* shape);
  // Each is NAME=1x8. Other sizes are the greatest at which the model runs.
  void choose_shapes(Span<const char*> choices);
  // If the file has the state after the inputs, files of outputs have it from then on.
  void read_inputs(const char* path);
  void reset();
  void set_seed(std::uint64_t seed) { context_->set_seed(seed); }
  // From now on a size that is refused does not end the runner, and refusal() tells of it. Each
  // inference also draws new random numbers, where until now all drew those of the first.
  void serve() { is_serving_ = true; }
  const char* refusal() const { return context_->shapes().message(); }
  // The state starts at the size that it had when the inputs were read or their shapes chosen.
  void run(LayerHook hook = {});
  // Runs once, and writes what each layer gives.
  void dump(const char* path);
  void write_outputs(const char* path) const;
  // Runs once for each sample in one tensor file, and writes all their outputs to another.
  void run_samples(int samples, const char* input_path, const char* output_path);

  Context& context() const { return *context_; }
  void* input(int index) const { return inputs_[index]; }
  const void* output(int index) const { return outputs_[index]; }
  void* const* outputs() const { return outputs_; }
  double load_ms() const { return load_ms_; }
  // When the first inference ended, by now_ms().
  double first_result_at() const { return first_result_at_; }

 private:
  void read_sample(FILE* file, const char* path, int sample, int samples);
  int output_count() const { return kModel.outputs.count + has_state_ * kModel.state.count; }
  void append_outputs(FILE* file) const;

  Context* context_ = nullptr;
  void** inputs_;
  void** outputs_;
  ShapedTensors given_{kModel.inputs};
  KeptSizes start_sizes_;
  bool has_state_ = false;
  bool is_serving_ = false;
  double load_ms_;
  double first_result_at_ = 0;
};

}  // namespace EI_NAMESPACE::runtime
