// The limit that a container or a service's CPUQuota puts on this process.
#pragma once

#include "ei/config.h"

namespace EI_NAMESPACE::runtime {

// `threads`, or as many as the quotas of this cgroup and those above it can keep running, but at
// least 1. More would use up each period's share early, and then all stand still until the next.
int within_cpu_quota(int threads);

}  // namespace EI_NAMESPACE::runtime
