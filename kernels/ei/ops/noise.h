// Random numbers. Each is a function of the seed, the inference, the stream and its position, so
// threads do not change them, and checking/reference/noise.py can give the reference the same.
#pragma once

#include <cmath>
#include <cstdint>

#include "ei/runtime/call_frame.h"

namespace EI_NAMESPACE {

struct Noise {
  const std::int64_t* stream = nullptr;
  float* output = nullptr;
  Index count = 0;
  bool is_normal = false;  // Else uniform, from 0 up to 1.
};

// Number `position` of the SplitMix64 sequence that starts from `state`.
constexpr std::uint64_t split_mix(std::uint64_t state, std::uint64_t position) {
  std::uint64_t bits = state + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

inline void run(const runtime::CallFrame& frame, const Noise& op) {
  const auto stream = static_cast<std::uint64_t>(*op.stream);
  const std::uint64_t key = split_mix(split_mix(frame.seed, frame.inference), stream);
  // Each draw gives two values of 24 bits.
  frame.for_ranges(divide_up(op.count, 2), 32, [&](Range pairs, std::byte*) {
    for (Index pair = pairs.begin; pair < pairs.end; ++pair) {
      const std::uint64_t bits = split_mix(key, static_cast<std::uint64_t>(pair));
      float first = static_cast<float>(static_cast<std::int32_t>(bits >> 40)) * 0x1p-24f;
      float second = static_cast<float>(static_cast<std::int32_t>(bits & 0xffffff)) * 0x1p-24f;
      if (op.is_normal) {
        // The Box-Muller transform.
        const float radius = std::sqrt(-2 * std::log(1 - first)), angle = 6.2831853f * second;
        first = radius * std::cos(angle);
        second = radius * std::sin(angle);
      }
      op.output[2 * pair] = first;
      if (2 * pair + 1 < op.count) op.output[2 * pair + 1] = second;
    }
  });
}

}  // namespace EI_NAMESPACE
