// The loaded model with its inputs and outputs. Every failure ends the runner with a message.
#pragma once

#include <stdio.h>

#include "ei/runtime/context.h"

namespace EI_NAMESPACE::runtime {

double now_ms();

class Session {
 public:
  Session(const char* weights_path, int threads);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  void read_inputs(const char* path);
  void run(LayerHook hook = {});
  // Runs once, and writes what each layer gives.
  void dump(const char* path);
  void write_outputs(const char* path) const;
  // Runs once for each sample in one tensor file, and writes all their outputs to another.
  void run_samples(int samples, const char* input_path, const char* output_path);

  const Context& context() const { return *context_; }
  void* input(int index) const { return inputs_[index]; }
  const void* output(int index) const { return outputs_[index]; }
  double load_ms() const { return load_ms_; }
  // When the first inference ended, by now_ms().
  double first_result_at() const { return first_result_at_; }

 private:
  void append_outputs(FILE* file) const;

  Context* context_ = nullptr;
  void** inputs_;
  void** outputs_;
  double load_ms_;
  double first_result_at_ = 0;
};

}  // namespace EI_NAMESPACE::runtime
