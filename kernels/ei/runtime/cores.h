// Which cores a context uses unless it is told.
#pragma once

#include <sched.h>

#include "ei/config.h"

namespace EI_NAMESPACE::runtime {

struct Cores {
  int threads = 1;
  // Empty unless some cores are to be avoided.
  cpu_set_t big{};
};

// The big ones of those that the calling thread may run on, and a thread for each within the quota.
Cores default_cores();

// While this lives, the calling thread and those that it starts run on `cores` alone. It does
// nothing if the thread may run on none of them.
class StayOnCores {
 public:
  explicit StayOnCores(const cpu_set_t& cores);
  ~StayOnCores();
  StayOnCores(const StayOnCores&) = delete;
  StayOnCores& operator=(const StayOnCores&) = delete;

 private:
  cpu_set_t saved_;
  bool moved_ = false;
};

}  // namespace EI_NAMESPACE::runtime
