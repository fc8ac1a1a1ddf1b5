// All that one inference at a time needs: an arena, threads and a share in the weights.
#pragma once

#include <atomic>

#include "ei/runtime/call_frame.h"
#include "ei/runtime/cores.h"
#include "ei/runtime/debug_checks.h"
#include "ei/runtime/thread_pool.h"
#include "ei/runtime/weights.h"

namespace EI_NAMESPACE::runtime {

edgeinfer_options default_options();

// What a caller's own arena must hold. `threads` is as in edgeinfer_options; 0 if out of range.
std::size_t arena_bytes(const Model& model, int threads);

class Context {
 public:
  static Status open(Weights& weights, const edgeinfer_options& options, Context** opened);
  ~Context();

  // Allocates nothing.
  Status run(const void* const* inputs, void* const* outputs, LayerHook hook = {});

  int threads() const { return frame_.threads; }
  const DebugChecks& checks() const { return checks_; }

 private:
  Status start(const edgeinfer_options& options);

  Weights* weights_ = nullptr;
  Pages pages_;
  DebugChecks checks_;
  CallFrame frame_;
  std::atomic<bool> busy_{false};
  cpu_set_t big_cores_{};
  ThreadPool pool_;
};

}  // namespace EI_NAMESPACE::runtime
