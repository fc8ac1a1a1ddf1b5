#pragma once

#include "ei/runtime/model.h"

namespace EI_NAMESPACE::runtime {

// Each of the model's sizes as the --shape flags choose it, in memory to be given to free(). A flag
// that does not suit the model ends the runner.
int* chosen_sizes(Span<const char*> flags);

}  // namespace EI_NAMESPACE::runtime
