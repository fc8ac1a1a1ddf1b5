// Convolution in which each channel has a filter of its own.
#pragma once

#include "ei/conv/epilogue.h"

namespace EI_NAMESPACE {

struct DepthwiseConv {
  InputImage input;
  OutputImage output;
  Window window;
  // For each vector of channels as for_vectors() gives them, the bias and then [ky][kx].
  const float* weights = nullptr;
  const float* zeros = nullptr;  // One pixel of padding.
  Epilogue epilogue;             // A residual must be `residual_last`.
};

void run(const Workers& workers, const DepthwiseConv& op);
void compute_rows(const DepthwiseConv& op, int image, Range rows, std::byte* scratch);

}  // namespace EI_NAMESPACE
