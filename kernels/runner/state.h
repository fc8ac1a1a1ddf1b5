// The context's state in tensor files, by which a check starts an inference from any state.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "ei/runtime/context.h"
#include "runner/failure.h"

namespace EI_NAMESPACE::runtime {

// A copy of the sizes that a context keeps, so that a cache does not grow from run to run.
class KeptSizes {
 public:
  KeptSizes();
  ~KeptSizes() { free(values_); }
  KeptSizes(const KeptSizes&) = delete;
  KeptSizes& operator=(const KeptSizes&) = delete;

  // Each is given all of the model's sizes.
  void take(const int* sizes);
  void give(int* sizes) const;

 private:
  int* values_ = allocate_array<int>(kModel.kept_sizes.count);
};

// As read_tensors, and sets the context's shapes too.
const char* read_inputs_and_state(FILE* file, Context& context, void* const* inputs, int sample,
                                  int samples);

// The state as the next inference will find it. An empty output is written as that.
void append_state(FILE* file, const Context& context);

}  // namespace EI_NAMESPACE::runtime
