// All that one inference at a time needs: an arena, any state, threads and a share in the weights.
#pragma once

#include <atomic>

#include "ei/runtime/call_frame.h"
#include "ei/runtime/cores.h"
#include "ei/runtime/debug_checks.h"
#include "ei/runtime/shapes.h"
#include "ei/runtime/thread_pool.h"
#include "ei/runtime/weights.h"

namespace EI_NAMESPACE::runtime {

// Whether `data` may hold this tensor: it is not null, and is aligned for the elements.
bool usable(const void* data, const edgeinfer_tensor& tensor);

edgeinfer_options default_options();

// What a caller's own arena must hold. `threads` is as in edgeinfer_options; 0 if out of range.
std::size_t arena_bytes(const Model& model, int threads);

class Context {
 public:
  static Status open(Weights& weights, const edgeinfer_options& options, Context** opened);
  ~Context();

  // These allocate nothing.
  Status set_shapes(const std::int64_t* const* shapes);
  Status reset();
  Status set_seed(std::uint64_t seed);
  Status run(const void* const* inputs, void* const* outputs, LayerHook hook = {});

  int threads() const { return frame_.threads; }
  const CallFrame& frame() const { return frame_; }
  const DebugChecks& checks() const { return checks_; }
  const Shapes& shapes() const { return shapes_; }
  const char* message() const { return shapes_.status() ? shapes_.message() : checks_.message(); }

 private:
  Status start(const edgeinfer_options& options);
  Status infer(const void* const* inputs, void* const* outputs, LayerHook hook);

  Weights* weights_ = nullptr;
  Pages pages_, state_;
  DebugChecks checks_;
  Shapes shapes_;
  CallFrame frame_;
  std::atomic<bool> busy_{false};
  cpu_set_t big_cores_{};
  ThreadPool pool_;
};

}  // namespace EI_NAMESPACE::runtime
