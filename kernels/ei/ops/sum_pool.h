// Average and Lp pooling, with the channels contiguous.
#pragma once

#include "ei/ops/window_nd.h"

namespace EI_NAMESPACE {

// For floats and halves. It computes in fp32.
template <class T>
struct SumPool {
  const T* input = nullptr;
  T* output = nullptr;
  WindowNd window;
  Index channels = 0;
  int power = 0;  // The p of an Lp pool; 0 takes the mean.
  // Whether the mean counts padding. What a window covers beyond the padding never counts.
  bool count_pads = false;
  Position pad_after{};
};

template <class T>
void run(const Workers& workers, const SumPool<T>& op);

}  // namespace EI_NAMESPACE
