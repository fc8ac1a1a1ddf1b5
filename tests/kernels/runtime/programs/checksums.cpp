// Prints the checksum of each prefix of stdin, taken in two parts.
#include <cinttypes>
#include <cstdio>

#include "ei/runtime/checksum.h"

int main() {
  using EI_NAMESPACE::runtime::Checksum;
  std::byte data[1000];
  const std::size_t size = std::fread(data, 1, sizeof data, stdin);
  for (std::size_t bytes = 0; bytes <= size; ++bytes) {
    const std::size_t first = bytes / 2 / Checksum::kStripe * Checksum::kStripe;
    Checksum sum;
    sum.add(data, first);
    sum.add(data + first, bytes - first);
    std::printf("%" PRIu64 "\n", sum.value());
  }
}
