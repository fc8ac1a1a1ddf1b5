#include "runner/session.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#include "runner/failure.h"
#include "runner/shape_flags.h"

namespace EI_NAMESPACE::runtime {
namespace {

void** allocate_tensors(Span<edgeinfer_tensor> tensors) {
  auto** data =
      static_cast<void**>(allocate_or_fail(sizeof(void*) * static_cast<unsigned>(tensors.count)));
  for (int index = 0; index < tensors.count; ++index) {
    data[index] = allocate_or_fail(tensors[index].bytes);
  }
  return data;
}

void free_tensors(void** data, Span<edgeinfer_tensor> tensors) {
  for (int index = 0; index < tensors.count; ++index) free(data[index]);
  free(data);
}

// Floats are spread over (0, 1]. Integers are 1, which is a valid index, token and mask.
void fill(void* data, const edgeinfer_tensor& tensor) {
  std::uint32_t state = 1;
  for (std::size_t at = 0; at < tensor.elements; ++at) {
    state = state * 1664525 + 1013904223;
    const float value = static_cast<float>((state >> 16) + 1) / 65536;
    if (tensor.type == EDGEINFER_FLOAT32) {
      static_cast<float*>(data)[at] = value;
    } else if (tensor.type == EDGEINFER_FLOAT16) {
      // The bits of the halves from 1/16 to 1.
      static_cast<std::uint16_t*>(data)[at] = static_cast<std::uint16_t>(0x2c00 + (state >> 20));
    } else if (tensor.type == EDGEINFER_FLOAT64) {
      static_cast<double*>(data)[at] = value;
    } else {
      static_cast<std::uint8_t*>(data)[at * (tensor.bytes / tensor.elements)] = 1;
    }
  }
}

void finish_writing(FILE* file, const char* path) {
  const bool failed = ferror(file);
  if (fclose(file) != 0 || failed)
    fail(Exit::machine, "cannot write %s: %s", path, strerror(errno));
}

void dump_layer(void* state, const CallFrame& frame, int layer, bool has_run) {
  auto* file = static_cast<FILE*>(state);
  for (const Place& place : kModel.layers[layer].writes) {
    if (has_shapes()) {
      // A layer that was skipped has one axis, which is empty.
      write_tensor_length(file, has_run ? place.axes.count : 1);
      if (!has_run) write_tensor_length(file, 0);
      for (int axis = 0; has_run && axis < place.axes.count; ++axis) {
        write_tensor_length(file, place.axes[axis].length.at(frame.sizes));
      }
    }
    write_tensor_length(file, has_run ? place.dense_bytes(frame.sizes) : 0);
    if (!has_run) continue;
    const auto bytes = static_cast<std::size_t>(place.element_bytes);
    frame.for_each_element(place, [&](const std::byte* at) {
      if (place.flipped) {
        putc_unlocked(static_cast<int>(*at) ^ 0x80, file);
      } else {
        fwrite_unlocked(at, bytes, 1, file);
      }
    });
  }
}

}  // namespace

double now_ms() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

Session::Session(const char* weights_path, int threads)
    : inputs_(allocate_tensors(kModel.inputs)), outputs_(allocate_tensors(kModel.outputs)) {
  for (int index = 0; index < kModel.inputs.count; ++index) {
    fill(inputs_[index], kModel.inputs[index]);
  }
  for (const Steering& steering : kModel.steering) {
    // It has one element, and every target is little-endian.
    memcpy(inputs_[steering.input], &steering.value, kModel.inputs[steering.input].bytes);
  }
  const double start = now_ms();
  Weights* weights = nullptr;
  if (const Status status = Weights::load(kModel, {weights_path}, &weights)) {
    fail(status == EDGEINFER_ERROR_MEMORY ? Exit::machine : Exit::bad_input, "%s: %s", weights_path,
         status == EDGEINFER_ERROR_FILE ? strerror(errno) : status_message(status));
  }
  edgeinfer_options options = default_options();
  options.threads = threads;
  const Status status = Context::open(*weights, options, &context_);
  weights->release();
  if (status) fail(Exit::machine, "%s", status_message(status));
  load_ms_ = now_ms() - start;
}

Session::~Session() {
  destroy(context_);
  free_tensors(inputs_, kModel.inputs);
  free_tensors(outputs_, kModel.outputs);
}

void Session::read_inputs(const char* path) {
  FILE* file = open_or_fail(path, "rb");
  read_sample(file, path, 0, 1);
  fclose(file);
}

void Session::read_sample(FILE* file, const char* path, int sample, int samples) {
  if (sample == 0 && kModel.state.count > 0) {
    std::uint32_t count = 0;
    has_state_ = !read_tensor_header(file, &count, has_shapes()) &&
                 count == std::int64_t{kModel.inputs.count + kModel.state.count} * samples;
    rewind(file);
  }
  ShapedTensors* shaped = has_shapes() ? &given_ : nullptr;
  const char* problem = has_state_
                            ? read_inputs_and_state(file, *context_, inputs_, sample, samples)
                            : read_tensors(file, kModel.inputs, inputs_, sample, samples, shaped);
  if (problem) fail(Exit::bad_input, "cannot use %s: %s", path, problem);
  if (!has_state_) set_shapes(given_.shapes());
  start_sizes_.take(context_->shapes().next_sizes());
}

void Session::reset() {
  context_->reset();
  start_sizes_.take(context_->shapes().next_sizes());
}

void Session::choose_shapes(Span<const char*> choices) {
  int* sizes = chosen_sizes(choices);
  const int* axis_sizes = kModel.input_sizes.data;
  for (int input = 0; axis_sizes && input < kModel.inputs.count; ++input) {
    for (int axis = 0; axis < kModel.inputs[input].rank; ++axis, ++axis_sizes) {
      if (*axis_sizes != kFixed) given_.resize(input, axis, sizes[*axis_sizes]);
    }
  }
  start_sizes_.take(sizes);
  free(sizes);
  set_shapes(given_.shapes());
}

void Session::reshape_input(int index, const std::int64_t* shape) {
  for (int axis = 0; axis < kModel.inputs[index].rank; ++axis) {
    given_.resize(index, axis, shape[axis]);
  }
  set_shapes(given_.shapes());
}

void Session::run(LayerHook hook) {
  if (!is_serving_) set_seed(0);
  start_sizes_.give(context_->shapes().next_sizes());
  if (const Status status = context_->run(inputs_, outputs_, hook)) {
    if (*refusal() && is_serving_) return;
    const char* detail = context_->message();
    fail(*refusal() ? Exit::bad_input : Exit::check_failed, "%s",
         *detail ? detail : status_message(status));
  }
  if (first_result_at_ == 0) first_result_at_ = now_ms();
}

void Session::dump(const char* path) {
  FILE* file = open_or_fail(path, "wb");
  int count = 0;
  for (const Layer& layer : kModel.layers) count += layer.writes.count;
  write_tensor_header(file, count, has_shapes());
  void* const traces = allocate_or_fail(kModel.trace_bytes);
  run({dump_layer, file, static_cast<std::byte*>(traces)});
  free(traces);
  finish_writing(file, path);
}

void Session::write_outputs(const char* path) const {
  FILE* file = open_or_fail(path, "wb");
  write_tensor_header(file, output_count(), has_shapes());
  append_outputs(file);
  finish_writing(file, path);
}

void Session::run_samples(int samples, const char* input_path, const char* output_path) {
  FILE* input = open_or_fail(input_path, "rb");
  FILE* output = open_or_fail(output_path, "wb");
  for (int sample = 0; sample < samples; ++sample) {
    read_sample(input, input_path, sample, samples);
    if (sample == 0) {
      write_tensor_header(output, static_cast<int>(std::int64_t{output_count()} * samples),
                          has_shapes());
    }
    run();
    append_outputs(output);
  }
  fclose(input);
  finish_writing(output, output_path);
}

void Session::append_outputs(FILE* file) const {
  for (int index = 0; index < kModel.outputs.count; ++index) {
    const edgeinfer_tensor& output = context_->shapes().outputs()[index];
    if (has_shapes()) {
      write_tensor_length(file, output.rank);
      for (int axis = 0; axis < output.rank; ++axis) write_tensor_length(file, output.shape[axis]);
    }
    write_tensor_length(file, output.bytes);
    fwrite(outputs_[index], 1, output.bytes, file);
  }
  if (has_state_) append_state(file, *context_);
}

}  // namespace EI_NAMESPACE::runtime
