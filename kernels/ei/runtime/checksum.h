// XXH64 with seed 0. It keeps up with memory and needs no special instructions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ei/config.h"

namespace EI_NAMESPACE::runtime {

class Checksum {
 public:
  static constexpr std::size_t kStripe = 32;

  Checksum();
  // Every part but the last is a multiple of kStripe bytes long.
  void add(const std::byte* data, std::size_t bytes);
  std::uint64_t value() const;

 private:
  std::uint64_t lanes_[4];
  std::uint64_t length_ = 0;
  std::byte tail_[kStripe] = {};
};

std::uint64_t checksum(const std::byte* data, std::size_t bytes);

}  // namespace EI_NAMESPACE::runtime
