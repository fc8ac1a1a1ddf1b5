// --check: runs the input in a check file, and compares the outputs with those stored beside it.
#pragma once

#include "runner/session.h"

namespace EI_NAMESPACE::runtime {

// Ends the runner if an output differs. Otherwise returns the largest share of a budget used.
double check_outputs(Session& session, const char* path);

}  // namespace EI_NAMESPACE::runtime
