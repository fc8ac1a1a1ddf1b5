// The types of number that a picture may be written as, and that an answer may be read from.
#pragma once

#include "ei/config.h"

namespace EI_NAMESPACE {

enum class NumberType { float32, float16, uint8, int8, int32, int64 };

}  // namespace EI_NAMESPACE
