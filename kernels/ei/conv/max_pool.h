// Two-dimensional max pooling of a channels-last image. Padding never wins.
#pragma once

#include "ei/conv/image.h"

namespace EI_NAMESPACE {

struct MaxPool2d {
  InputImage input;
  OutputImage output;
  Window window;
};

void run(const Workers& workers, const MaxPool2d& op);
void compute_rows(const MaxPool2d& op, int image, Range rows, std::byte* scratch);

}  // namespace EI_NAMESPACE
