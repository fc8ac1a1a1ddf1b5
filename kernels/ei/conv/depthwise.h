// Convolution in which each channel has a filter of its own.
#pragma once

#include "ei/gemm/epilogue.h"
#include "ei/window.h"

namespace EI_NAMESPACE {

template <class T>
struct DepthwiseConv {
  Image<const T> input;
  Image<T> output;
  Window window;
  // For each vector of channels as for_vectors() gives them, the bias and then [ky][kx].
  const T* weights = nullptr;
  const T* padding = nullptr;  // One pixel of zeros.
  Epilogue epilogue;           // A residual must be `residual_last`.
};

template <class T>
constexpr Index scratch_bytes(const DepthwiseConv<T>&) {
  return 0;
}

template <class T>
void compute_rows(const DepthwiseConv<T>& op, int image, Range rows, std::byte* scratch);

template <class T>
void run(const Workers& workers, const DepthwiseConv<T>& op) {
  run_by_rows(workers, op);
}

}  // namespace EI_NAMESPACE
