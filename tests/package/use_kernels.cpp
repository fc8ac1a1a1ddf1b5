// Multiplies on the thread pool, and compares with sums that are exact in float.
#include <cstdio>
#include <vector>

#include "ei/gemm/fp32.h"
#include "ei/runtime/thread_pool.h"

namespace kernels = edgeinfer_kernels;

int main() {
  constexpr int kRows = 5, kDepth = 3, kChannels = kernels::kLanes;
  std::vector<float> weights, inputs, outputs(kRows * kChannels);
  for (int term = 0; term < kDepth; ++term) {
    for (int channel = 0; channel < kChannels; ++channel) weights.push_back(float(channel));
  }
  for (int row = 0; row < kRows; ++row) {
    for (int term = 0; term < kDepth; ++term) inputs.push_back(float(row + term));
  }

  kernels::ThreadPool pool;
  if (!pool.start(2, 0, nullptr, 0)) return 1;
  const kernels::Workers workers{&pool, 2};
  workers.for_each(kRows, [&](kernels::Index row, std::byte*) {
    const void* input = inputs.data() + row * kDepth;
    void* output = outputs.data() + row * kChannels;
    kernels::Gemm gemm;
    gemm.inputs = &input;
    gemm.depth = kDepth;
    gemm.weights = {&kernels::kFp32, 1, weights.data()};
    gemm.output = {1, &output, nullptr, 0, kChannels};
    kernels::multiply(gemm);
  });

  for (int row = 0; row < kRows; ++row) {
    for (int channel = 0; channel < kChannels; ++channel) {
      if (outputs[row * kChannels + channel] != float((3 * row + 3) * channel)) return 1;
    }
  }
  std::printf("The products are right, with %d lanes.\n", kernels::kLanes);
}
