#include "runner/state.h"

#include <string.h>

#include "runner/tensor_file.h"

namespace EI_NAMESPACE::runtime {
namespace {

CallFrame at_next_sizes(const Context& context) {
  CallFrame frame = context.frame();
  frame.sizes = context.shapes().next_sizes();
  return frame;
}

// `shaped` and `data` have the inputs first.
const char* set_state(Context& context, const ShapedTensors& shaped, void* const* data) {
  context.reset();
  // The inference that follows reports shapes that are refused.
  if (context.set_shapes(shaped.shapes())) return nullptr;
  int* const sizes = context.shapes().next_sizes();
  for (int size = 0; size < kModel.given_sizes; ++size)
    sizes[size] = context.shapes().sizes()[size];
  for (int index = 0; index < kModel.state.count; ++index) {
    const std::int64_t* length = shaped[kModel.inputs.count + index].shape;
    for (const int size : kModel.state[index].axis_sizes) {
      if (size >= kModel.given_sizes) sizes[size] = static_cast<int>(*length);
      ++length;
    }
  }
  for (int index = 0; index < kModel.state.count; ++index) {
    const Place& place = kModel.state[index].before;
    const std::int64_t* length = shaped[kModel.inputs.count + index].shape;
    for (const Axis& axis : place.axes) {
      if (axis.length.at(sizes) != *length++) return "a state has a shape that the model refuses";
    }
    const auto* from = static_cast<const std::byte*>(data[kModel.inputs.count + index]);
    at_next_sizes(context).for_each_element(place, [&](const std::byte* at) {
      memcpy(const_cast<std::byte*>(at), from, place.element_bytes);
      from += place.element_bytes;
    });
  }
  return nullptr;
}

}  // namespace

KeptSizes::KeptSizes() {
  for (int kept = 0; kept < kModel.kept_sizes.count; ++kept) {
    values_[kept] = kModel.sizes[kModel.given_sizes + kept].least;
  }
}

void KeptSizes::take(const int* sizes) {
  for (int kept = 0; kept < kModel.kept_sizes.count; ++kept) {
    values_[kept] = sizes[kModel.given_sizes + kept];
  }
}

void KeptSizes::give(int* sizes) const {
  for (int kept = 0; kept < kModel.kept_sizes.count; ++kept) {
    sizes[kModel.given_sizes + kept] = values_[kept];
  }
}

const char* read_inputs_and_state(FILE* file, Context& context, void* const* inputs, int sample,
                                  int samples) {
  const int first = kModel.inputs.count, count = first + kModel.state.count;
  auto* tensors = allocate_array<edgeinfer_tensor>(count);
  auto* data = allocate_array<void*>(count);
  for (int index = 0; index < count; ++index) {
    tensors[index] = index < first ? kModel.inputs[index] : kModel.state[index - first].largest;
    data[index] = index < first ? inputs[index] : allocate_or_fail(tensors[index].bytes);
  }
  Span<edgeinfer_tensor> layout;
  layout.data = tensors;
  layout.count = count;
  ShapedTensors shaped(layout);
  const char* problem =
      read_tensors(file, layout, data, sample, samples, kModel.sizes.count ? &shaped : nullptr);
  if (!problem) problem = set_state(context, shaped, data);
  for (int index = first; index < count; ++index) free(data[index]);
  free(data);
  free(tensors);
  return problem;
}

void append_state(FILE* file, const Context& context) {
  for (const State& state : kModel.state) {
    const bool is_empty = state.after.dense_bytes(context.frame().sizes) == 0;
    const CallFrame frame = is_empty ? context.frame() : at_next_sizes(context);
    const Place& place = is_empty ? state.after : state.before;
    if (kModel.sizes.count > 0) {
      write_tensor_length(file, place.axes.count);
      for (const Axis& axis : place.axes) write_tensor_length(file, axis.length.at(frame.sizes));
    }
    write_tensor_length(file, place.dense_bytes(frame.sizes));
    frame.for_each_element(
        place, [&](const std::byte* at) { fwrite_unlocked(at, place.element_bytes, 1, file); });
  }
}

}  // namespace EI_NAMESPACE::runtime
