// The weights in service, which any number of contexts share and any thread may replace.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "ei/runtime/weights_file.h"

namespace EI_NAMESPACE::runtime {

class Weights {
  struct Version;

 public:
  // A file's path, or else its content in memory.
  struct Source {
    const char* path = nullptr;
    const void* data = nullptr;
    std::size_t bytes = 0;
  };

  // Keeps one version of the weights alive, for the length of an inference.
  class Lease {
   public:
    explicit Lease(Weights& weights);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    const std::byte* tensors() const;

   private:
    Weights& weights_;
    Version* version_;
  };

  // Checks the CPU too: no tuned code can be reached without weights.
  static Status load(const Model& model, const Source& source, Weights** loaded);
  ~Weights();

  // Inferences that start from now on see the new weights. Returns when those that use the old
  // ones have ended, so that no inference ever has to free memory. A failure changes nothing.
  Status replace(const Source& source);

  // The last release() destroys the object; load() counts as the first retain().
  void retain();
  void release();

  const Model& model() const { return *model_; }

 private:
  struct Version {
    WeightsFile file;
    int leases = 0;
  };

  // The mutex, which in a child of fork() is first freed of what the parent's threads held.
  pthread_mutex_t& mutex();

  const Model* model_ = nullptr;
  // The process to which the mutex and the leases belong; negated while a child takes them over.
  std::atomic<pid_t> process_{getpid()};
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t lease_ended_ = PTHREAD_COND_INITIALIZER;
  Version* current_ = nullptr;
  int owners_ = 1;
};

}  // namespace EI_NAMESPACE::runtime
