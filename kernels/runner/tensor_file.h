// The files in which tensors go to and from the runner.
#pragma once

#include <stdio.h>

#include "ei/runtime/model.h"

namespace EI_NAMESPACE::runtime {

// Fills data[i] with tensors[i]. Returns what is wrong with the file, or null. A file may hold
// `tensors` once for each of several samples, which are then read in order.
const char* read_tensors(FILE* file, Span<edgeinfer_tensor> tensors, void* const* data,
                         int sample = 0, int samples = 1);

// After the header come `count` tensors, each its length and then its bytes. The caller checks
// the stream for errors when it is done.
void write_tensor_header(FILE* file, int count);
void write_tensor_length(FILE* file, std::uint64_t bytes);

}  // namespace EI_NAMESPACE::runtime
