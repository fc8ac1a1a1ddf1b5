// The files in which tensors go to and from the runner.
#pragma once

#include <stdio.h>

#include "ei/runtime/model.h"

namespace EI_NAMESPACE::runtime {

// Copies of some tensors' descriptions, whose shapes can be changed.
class ShapedTensors {
 public:
  explicit ShapedTensors(Span<edgeinfer_tensor> largest);
  ~ShapedTensors();
  ShapedTensors(const ShapedTensors&) = delete;
  ShapedTensors& operator=(const ShapedTensors&) = delete;

  const edgeinfer_tensor& operator[](int index) const { return tensors_[index]; }
  const std::int64_t* const* shapes() const { return shapes_; }
  // `length` is from 0 to that of the largest.
  void resize(int index, int axis, std::int64_t length);

 private:
  Span<edgeinfer_tensor> largest_;
  edgeinfer_tensor* tensors_;
  std::int64_t** shapes_;
};

// Fills data[i] with tensors[i]. Returns what is wrong with the file, or null. A file may hold
// `tensors` once for each of several samples, which are then read in order. With `shaped`, the
// file is of version 2, and its tensors may be smaller than `tensors`.
const char* read_tensors(FILE* file, Span<edgeinfer_tensor> tensors, void* const* data,
                         int sample = 0, int samples = 1, ShapedTensors* shaped = nullptr);

// The same in steps, for a file whose number of tensors is not known beforehand.
const char* read_tensor_header(FILE* file, std::uint32_t* count, bool has_shapes = false);
const char* read_tensor(FILE* file, void* data, std::size_t bytes);

// After the header come `count` tensors, each its shape if `has_shapes`, its length and then its
// bytes. The caller checks the stream for errors when it is done.
void write_tensor_header(FILE* file, int count, bool has_shapes = false);
// Also for a rank, and for the length of an axis.
void write_tensor_length(FILE* file, std::uint64_t bytes);

}  // namespace EI_NAMESPACE::runtime
