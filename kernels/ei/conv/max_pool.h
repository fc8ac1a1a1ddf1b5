// Two-dimensional max pooling of a channels-last image. Padding never wins.
#pragma once

#include "ei/image.h"
#include "ei/window.h"

namespace EI_NAMESPACE {

// For floats, halves and bytes.
template <class T>
struct MaxPool2d {
  Image<const T> input;
  Image<T> output;
  Window window;
  bool is_signed = false;  // For bytes.
};

template <class T>
constexpr Index scratch_bytes(const MaxPool2d<T>&) {
  return 0;
}

template <class T>
void compute_rows(const MaxPool2d<T>& op, int image, Range rows, std::byte* scratch);

template <class T>
void run(const Workers& workers, const MaxPool2d<T>& op) {
  run_by_rows(workers, op);
}

}  // namespace EI_NAMESPACE
