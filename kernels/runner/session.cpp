#include "runner/session.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#include "runner/failure.h"
#include "runner/tensor_file.h"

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

void dump_layer(void* state, const CallFrame& frame, int layer) {
  auto* file = static_cast<FILE*>(state);
  for (const Place& place : kModel.layers[layer].writes) {
    write_tensor_length(file, place.dense_bytes());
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
  if (const char* problem = read_tensors(file, kModel.inputs, inputs_)) {
    fail(Exit::bad_input, "cannot use %s: %s", path, problem);
  }
  fclose(file);
}

void Session::run(LayerHook hook) {
  if (const Status status = context_->run(inputs_, outputs_, hook)) {
    const char* detail = context_->checks().message();
    fail(Exit::check_failed, "%s", *detail ? detail : status_message(status));
  }
  if (first_result_at_ == 0) first_result_at_ = now_ms();
}

void Session::dump(const char* path) {
  FILE* file = open_or_fail(path, "wb");
  int count = 0;
  std::size_t trace_bytes = 0;
  for (const Layer& layer : kModel.layers) {
    count += layer.writes.count;
    for (const Place& place : layer.writes) {
      const std::size_t end = place.offset + place.dense_bytes();
      if (place.space == Space::trace && end > trace_bytes) trace_bytes = end;
    }
  }
  write_tensor_header(file, count);
  void* const traces = allocate_or_fail(trace_bytes);
  run({dump_layer, file, static_cast<std::byte*>(traces)});
  free(traces);
  finish_writing(file, path);
}

void Session::write_outputs(const char* path) const {
  FILE* file = open_or_fail(path, "wb");
  write_tensor_header(file, kModel.outputs.count);
  append_outputs(file);
  finish_writing(file, path);
}

void Session::run_samples(int samples, const char* input_path, const char* output_path) {
  FILE* input = open_or_fail(input_path, "rb");
  FILE* output = open_or_fail(output_path, "wb");
  write_tensor_header(output, static_cast<int>(std::int64_t{kModel.outputs.count} * samples));
  for (int sample = 0; sample < samples; ++sample) {
    if (const char* problem = read_tensors(input, kModel.inputs, inputs_, sample, samples)) {
      fail(Exit::bad_input, "cannot use %s: %s", input_path, problem);
    }
    run();
    append_outputs(output);
  }
  fclose(input);
  finish_writing(output, output_path);
}

void Session::append_outputs(FILE* file) const {
  for (int index = 0; index < kModel.outputs.count; ++index) {
    write_tensor_length(file, kModel.outputs[index].bytes);
    fwrite(outputs_[index], 1, kModel.outputs[index].bytes, file);
  }
}

}  // namespace EI_NAMESPACE::runtime
