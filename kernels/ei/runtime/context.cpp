#include "ei/runtime/context.h"

#include <string.h>

namespace EI_NAMESPACE::runtime {
namespace {

static_assert(EDGEINFER_MAX_THREADS == kMaxThreads);

// Longer than the gap between two layers, and far shorter than that between two camera frames.
constexpr int kDefaultSpinMicroseconds = 1000;

// No threads if the options are out of range.
Cores choose_cores(int threads, int core_count) {
  if (threads < 0 || threads > kMaxThreads || core_count < 0) return {0};
  if (threads > 0) return {threads};
  Cores cores = core_count > 0 ? Cores{core_count} : default_cores();
  if (cores.threads > kMaxThreads) cores.threads = kMaxThreads;
  return cores;
}

bool overlap(const void* a, std::size_t a_bytes, const void* b, std::size_t b_bytes) {
  const auto a_start = reinterpret_cast<std::uintptr_t>(a);
  const auto b_start = reinterpret_cast<std::uintptr_t>(b);
  return a_bytes > 0 && b_bytes > 0 && a_start < b_start + b_bytes && b_start < a_start + a_bytes;
}

Status check_tensors(const Model& model, const Shapes& shapes, const void* const* inputs,
                     void* const* outputs) {
  if ((!inputs && model.inputs.count > 0) || !outputs) return EDGEINFER_ERROR_ARGUMENT;
  for (int in = 0; in < model.inputs.count; ++in) {
    if (!usable(inputs[in], shapes.inputs()[in])) return EDGEINFER_ERROR_ARGUMENT;
  }
  for (int out = 0; out < model.outputs.count; ++out) {
    if (!usable(outputs[out], shapes.outputs()[out])) return EDGEINFER_ERROR_ARGUMENT;
    const auto overlaps = [&](const void* other, const edgeinfer_tensor& tensor) {
      return overlap(outputs[out], shapes.outputs()[out].bytes, other, tensor.bytes);
    };
    for (int in = 0; in < model.inputs.count; ++in) {
      if (overlaps(inputs[in], shapes.inputs()[in])) return EDGEINFER_ERROR_OVERLAP;
    }
    for (int earlier = 0; earlier < out; ++earlier) {
      if (overlaps(outputs[earlier], shapes.outputs()[earlier])) return EDGEINFER_ERROR_OVERLAP;
    }
  }
  return EDGEINFER_OK;
}

}  // namespace

bool usable(const void* data, const edgeinfer_tensor& tensor) {
  if (tensor.bytes == 0) return true;
  return data && reinterpret_cast<std::uintptr_t>(data) % (tensor.bytes / tensor.elements) == 0;
}

edgeinfer_options default_options() {
  edgeinfer_options options{};
  options.spin_microseconds = kDefaultSpinMicroseconds;
  return options;
}

std::size_t arena_bytes(const Model& model, int threads) {
  const auto count = static_cast<std::size_t>(choose_cores(threads, 0).threads);
  // One alignment to spare, so that the caller's memory may start anywhere.
  return count ? model.alignment + model.arena_bytes + count * model.scratch_bytes : 0;
}

Status Context::open(Weights& weights, const edgeinfer_options& options, Context** opened) {
  auto* context = create<Context>();
  if (!context) return EDGEINFER_ERROR_MEMORY;
  weights.retain();
  context->weights_ = &weights;
  if (const Status status = context->start(options)) {
    destroy(context);
    return status;
  }
  *opened = context;
  return EDGEINFER_OK;
}

Context::~Context() { weights_->release(); }

Status Context::start(const edgeinfer_options& options) {
  const Model& model = weights_->model();
  const auto [threads, big_cores] = choose_cores(options.threads, options.core_count);
  bool valid = threads > 0 && options.spin_microseconds >= 0;
  valid = valid && (options.cores || options.core_count == 0);
  for (const std::uint64_t word : options.reserved) valid = valid && word == 0;
  if (!valid) return EDGEINFER_ERROR_ARGUMENT;

  const std::size_t needed = arena_bytes(model, threads);
  auto* memory = static_cast<std::byte*>(options.arena);
  if (!memory) {
    if (!pages_.allocate(needed)) return EDGEINFER_ERROR_MEMORY;
    pages_.populate(0, needed);
    memory = pages_.data();
  } else if (options.arena_bytes < needed) {
    return EDGEINFER_ERROR_ARENA;
  }
  if (model.state_bytes > 0) {
    if (!state_.allocate(model.state_bytes)) return EDGEINFER_ERROR_MEMORY;
    state_.populate(0, model.state_bytes);
  }
  if (!shapes_.start(model) || (kDebug && !checks_.start(model))) return EDGEINFER_ERROR_MEMORY;
  big_cores_ = big_cores;
  const StayOnCores inherited_by_helpers(big_cores_);
  if (!pool_.start(threads, options.spin_microseconds, options.cores, options.core_count)) {
    return EDGEINFER_ERROR_THREADS;
  }
  frame_.pool = threads > 1 ? &pool_ : nullptr;
  frame_.threads = threads;
  frame_.arena_start = align_up(memory, model.alignment);
  frame_.state_start = state_.data();
  frame_.scratch = frame_.arena_start + model.arena_bytes;
  frame_.scratch_pitch = model.scratch_bytes;
  frame_.checks = &checks_;
  frame_.shapes = &shapes_;
  frame_.sizes = shapes_.sizes();
  return EDGEINFER_OK;
}

Status Context::set_shapes(const std::int64_t* const* shapes) {
  if (busy_.exchange(true, std::memory_order_acquire)) return EDGEINFER_ERROR_BUSY;
  const Status status = shapes_.set(shapes);
  busy_.store(false, std::memory_order_release);
  return status;
}

Status Context::set_seed(std::uint64_t seed) {
  if (busy_.exchange(true, std::memory_order_acquire)) return EDGEINFER_ERROR_BUSY;
  frame_.seed = seed;
  frame_.inference = 0;
  busy_.store(false, std::memory_order_release);
  return EDGEINFER_OK;
}

Status Context::reset() {
  if (busy_.exchange(true, std::memory_order_acquire)) return EDGEINFER_ERROR_BUSY;
  for (const State& state : weights_->model().state) {
    if (state.cleared_bytes == 0) continue;
    memset(state_.data() + state.before.offset.constant, 0, state.cleared_bytes);
  }
  shapes_.reset();
  busy_.store(false, std::memory_order_release);
  return EDGEINFER_OK;
}

Status Context::run(const void* const* inputs, void* const* outputs, LayerHook hook) {
  if (busy_.exchange(true, std::memory_order_acquire)) return EDGEINFER_ERROR_BUSY;
  const Status status = infer(inputs, outputs, hook);
  busy_.store(false, std::memory_order_release);
  return status;
}

Status Context::infer(const void* const* inputs, void* const* outputs, LayerHook hook) {
  const Model& model = weights_->model();
  if (const Status status = shapes_.begin()) return status;
  if (const Status status = check_tensors(model, shapes_, inputs, outputs)) return status;
  const Weights::Lease lease(*weights_);
  const FixedFloatMode float_mode;
  const StayOnCores stay(big_cores_);
  frame_.weights_start = lease.tensors();
  frame_.inputs = inputs;
  frame_.outputs = outputs;
  frame_.hook = hook;
  if (kDebug) checks_.reset();
  model.infer(frame_);
  ++frame_.inference;
  return checks_.status() ? checks_.status() : shapes_.end();
}

}  // namespace EI_NAMESPACE::runtime
