#include "ei/runtime/checksum.h"

#include <assert.h>
#include <string.h>

namespace EI_NAMESPACE::runtime {
namespace {

using Word = std::uint64_t;

constexpr Word kPrime1 = 0x9e3779b185ebca87;
constexpr Word kPrime2 = 0xc2b2ae3d27d4eb4f;
constexpr Word kPrime3 = 0x165667b19e3779f9;
constexpr Word kPrime4 = 0x85ebca77c2b2ae63;
constexpr Word kPrime5 = 0x27d4eb2f165667c5;

template <class T>
Word read(const std::byte* at) {
  T value;
  memcpy(&value, at, sizeof value);
  return value;
}

Word rotate(Word value, int bits) { return value << bits | value >> (64 - bits); }

Word absorb(Word lane, Word input) { return rotate(lane + input * kPrime2, 31) * kPrime1; }

}  // namespace

Checksum::Checksum() : lanes_{kPrime1 + kPrime2, kPrime2, 0, Word{0} - kPrime1} {}

void Checksum::add(const std::byte* data, std::size_t bytes) {
  assert(length_ % kStripe == 0);
  length_ += bytes;
  Word a = lanes_[0], b = lanes_[1], c = lanes_[2], d = lanes_[3];
  for (; bytes >= kStripe; data += kStripe, bytes -= kStripe) {
    a = absorb(a, read<Word>(data));
    b = absorb(b, read<Word>(data + 8));
    c = absorb(c, read<Word>(data + 16));
    d = absorb(d, read<Word>(data + 24));
  }
  lanes_[0] = a, lanes_[1] = b, lanes_[2] = c, lanes_[3] = d;
  if (bytes > 0) memcpy(tail_, data, bytes);
}

Word Checksum::value() const {
  Word sum = kPrime5;
  if (length_ >= kStripe) {
    sum =
        rotate(lanes_[0], 1) + rotate(lanes_[1], 7) + rotate(lanes_[2], 12) + rotate(lanes_[3], 18);
    for (const Word lane : lanes_) sum = (sum ^ absorb(0, lane)) * kPrime1 + kPrime4;
  }
  sum += length_;
  const std::size_t left = length_ % kStripe;
  std::size_t at = 0;
  for (; at + 8 <= left; at += 8) {
    sum = rotate(sum ^ absorb(0, read<Word>(tail_ + at)), 27) * kPrime1 + kPrime4;
  }
  for (; at + 4 <= left; at += 4) {
    sum = rotate(sum ^ read<std::uint32_t>(tail_ + at) * kPrime1, 23) * kPrime2 + kPrime3;
  }
  for (; at < left; ++at)
    sum = rotate(sum ^ read<std::uint8_t>(tail_ + at) * kPrime5, 11) * kPrime1;
  sum = (sum ^ sum >> 33) * kPrime2;
  sum = (sum ^ sum >> 29) * kPrime3;
  return sum ^ sum >> 32;
}

Word checksum(const std::byte* data, std::size_t bytes) {
  Checksum sum;
  sum.add(data, bytes);
  return sum.value();
}

}  // namespace EI_NAMESPACE::runtime
