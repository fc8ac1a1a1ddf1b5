// What generated formulas of sizes are written with.
#pragma once

#include "ei/config.h"

namespace EI_NAMESPACE::runtime {

constexpr int smaller(int a, int b) { return a < b ? a : b; }
constexpr int larger(int a, int b) { return a > b ? a : b; }
// For a positive divisor.
constexpr int floor_divide(int value, int divisor) {
  return value / divisor - (value % divisor < 0);
}

}  // namespace EI_NAMESPACE::runtime
