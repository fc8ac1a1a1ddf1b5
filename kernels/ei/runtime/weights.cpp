#include "ei/runtime/weights.h"

#include <errno.h>
#include <sched.h>

#include "ei/runtime/cpu.h"

namespace EI_NAMESPACE::runtime {
namespace {

class Lock {
 public:
  explicit Lock(pthread_mutex_t& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_); }
  ~Lock() { pthread_mutex_unlock(&mutex_); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  pthread_mutex_t& mutex_;
};

template <class T>
Status discard(T* object, Status status) {
  const int cause = errno;
  destroy(object);
  errno = cause;
  return status;
}

}  // namespace

// Only the thread that forks lives on in the child, so no other's lease would ever end. What the
// mutex guards changes by single stores, and is whole wherever the fork fell. pthread_atfork()
// would need a global list of all weights.
pthread_mutex_t& Weights::mutex() {
  const pid_t self = getpid();
  for (pid_t owner; (owner = process_.load(std::memory_order_acquire)) != self;) {
    if (owner == -self || !process_.compare_exchange_strong(owner, -self)) {
      sched_yield();
      continue;
    }
    pthread_mutex_init(&mutex_, nullptr);
    pthread_cond_init(&lease_ended_, nullptr);
    if (current_) current_->leases = 0;
    process_.store(self, std::memory_order_release);
  }
  return mutex_;
}

Weights::Lease::Lease(Weights& weights) : weights_(weights) {
  const Lock lock(weights_.mutex());
  version_ = weights_.current_;
  ++version_->leases;
}

Weights::Lease::~Lease() {
  const Lock lock(weights_.mutex());
  if (--version_->leases == 0) pthread_cond_broadcast(&weights_.lease_ended_);
}

const std::byte* Weights::Lease::tensors() const { return version_->file.tensors(); }

Status Weights::load(const Model& model, const Source& source, Weights** loaded) {
  if (missing_feature(model.cpu_features)) return EDGEINFER_ERROR_CPU;
  auto* weights = create<Weights>();
  if (!weights) return EDGEINFER_ERROR_MEMORY;
  weights->model_ = &model;
  if (const Status status = weights->replace(source)) return discard(weights, status);
  *loaded = weights;
  return EDGEINFER_OK;
}

Weights::~Weights() { destroy(current_); }

Status Weights::replace(const Source& source) {
  if (!source.path && !source.data) return EDGEINFER_ERROR_ARGUMENT;
  auto* fresh = create<Version>();
  if (!fresh) return EDGEINFER_ERROR_MEMORY;
  const Status status = source.path ? fresh->file.read(*model_, source.path)
                                    : fresh->file.adopt(*model_, source.data, source.bytes);
  if (status) return discard(fresh, status);

  Version* old;
  {
    const Lock lock(mutex());
    old = current_;
    current_ = fresh;
    while (old && old->leases > 0) pthread_cond_wait(&lease_ended_, &mutex_);
  }
  destroy(old);
  return EDGEINFER_OK;
}

void Weights::retain() {
  const Lock lock(mutex());
  ++owners_;
}

void Weights::release() {
  bool last;
  {
    const Lock lock(mutex());
    last = --owners_ == 0;
  }
  if (last) destroy(this);
}

}  // namespace EI_NAMESPACE::runtime
