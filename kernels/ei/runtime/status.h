#pragma once

#include "ei/config.h"
#include "ei/runtime/edgeinfer_types.h"

namespace EI_NAMESPACE::runtime {

using Status = edgeinfer_status;

// Names the cause and the way out. Never null.
const char* status_message(Status status);

}  // namespace EI_NAMESPACE::runtime
