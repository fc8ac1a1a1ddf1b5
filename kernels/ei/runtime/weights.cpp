#include "ei/runtime/weights.h"

#include <errno.h>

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

Weights::Lease::Lease(Weights& weights) : weights_(weights) {
  const Lock lock(weights_.mutex_);
  version_ = weights_.current_;
  ++version_->leases;
}

Weights::Lease::~Lease() {
  const Lock lock(weights_.mutex_);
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
    const Lock lock(mutex_);
    old = current_;
    current_ = fresh;
    while (old && old->leases > 0) pthread_cond_wait(&lease_ended_, &mutex_);
  }
  destroy(old);
  return EDGEINFER_OK;
}

void Weights::retain() {
  const Lock lock(mutex_);
  ++owners_;
}

void Weights::release() {
  bool last;
  {
    const Lock lock(mutex_);
    last = --owners_ == 0;
  }
  if (last) destroy(this);
}

}  // namespace EI_NAMESPACE::runtime
