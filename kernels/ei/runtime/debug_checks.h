// What a debug build does around each layer: it guards the arena, looks for NaN and counts pages.
#pragma once

#include "ei/runtime/call_frame.h"
#include "ei/runtime/memory.h"

namespace EI_NAMESPACE::runtime {

#if defined(EI_DEBUG)
constexpr bool kDebug = true;
#else
constexpr bool kDebug = false;
#endif

class DebugChecks {
 public:
  // False if memory has run out.
  bool start(const Model& model);
  void reset();
  // False if this or an earlier check of this inference has failed.
  bool before(const CallFrame& frame, int layer);
  void after(const CallFrame& frame, int layer);

  Status status() const { return status_; }
  // What failed and at which layer; empty if nothing did.
  const char* message() const { return message_; }
  // As of the layer's last run.
  const edgeinfer_pages& pages(int layer) const { return pages_[layer]; }

 private:
  // The overlap of two buffers shows a wrong plan, and a changed digest a stray write.
  struct Ownership {
    int written_by;  // Layers, or -1.
    int evicted_by;
    std::uint64_t digest;
  };

  bool check_ownership(const CallFrame& frame, int layer, int buffer);
  void take_ownership(const CallFrame& frame, int layer, int buffer);
  std::uint64_t digest(const CallFrame& frame, int buffer) const;
  __attribute__((format(printf, 3, 4))) void fail(Status status, const char* format, ...);

  const Model* model_ = nullptr;
  Pages memory_;
  Ownership* buffers_ = nullptr;
  edgeinfer_pages* pages_ = nullptr;
  Status status_ = EDGEINFER_OK;
  char message_[768] = {};
};

}  // namespace EI_NAMESPACE::runtime
