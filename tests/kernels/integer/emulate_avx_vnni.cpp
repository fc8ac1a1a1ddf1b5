// Lets a program with AVX-VNNI run on any CPU with AVX2. Each such instruction traps, and is
// decoded and computed here as Intel's manual defines it. Any other, such as its AVX-512 form,
// still kills.
#include <signal.h>
#include <ucontext.h>

#include <cstdint>
#include <cstring>

namespace {

// Where XSAVE keeps the registers' halves, and the bits that say which halves are not all zeros.
constexpr int kLowHalves = 160, kHighHalves = 576, kStateBits = 512;

union Register {
  std::uint8_t bytes[32];
  std::int16_t words[16];
  std::uint32_t sums[8];
};

void emulate(int, siginfo_t*, void* erased) {
  mcontext_t& context = static_cast<ucontext_t*>(erased)->uc_mcontext;
  const auto* code = reinterpret_cast<const std::uint8_t*>(context.gregs[REG_RIP]);
  // VEX.256.66.0F38.W0 50 is VPDPBUSD and 52 is VPDPWSSD; only registers as operands.
  if (code[0] != 0xc4 || (code[1] & 0x1f) != 2 || (code[2] & 0x87) != 5 ||
      (code[3] != 0x50 && code[3] != 0x52) || code[4] >> 6 != 3) {
    signal(SIGILL, SIG_DFL);
    return;
  }
  auto* const state = reinterpret_cast<std::uint8_t*>(context.fpregs);
  if (!(state[kStateBits] & 2)) std::memset(state + kLowHalves, 0, 256);
  if (!(state[kStateBits] & 4)) std::memset(state + kHighHalves, 0, 256);
  state[kStateBits] |= 6;
  const auto read = [state](int number) {
    Register value;
    std::memcpy(value.bytes, state + kLowHalves + 16 * number, 16);
    std::memcpy(value.bytes + 16, state + kHighHalves + 16 * number, 16);
    return value;
  };
  const int target = (code[4] >> 3 & 7) | (~code[1] >> 4 & 8);
  const Register a = read(~code[2] >> 3 & 15), b = read((code[4] & 7) | (~code[1] >> 2 & 8));
  Register result = read(target);
  if (code[3] == 0x50) {
    for (int i = 0; i < 32; ++i) result.sums[i / 4] += a.bytes[i] * std::int8_t(b.bytes[i]);
  } else {
    for (int i = 0; i < 16; ++i) result.sums[i / 2] += a.words[i] * b.words[i];
  }
  std::memcpy(state + kLowHalves + 16 * target, result.bytes, 16);
  std::memcpy(state + kHighHalves + 16 * target, result.bytes + 16, 16);
  context.gregs[REG_RIP] += 5;
}

__attribute__((constructor)) void install() {
  struct sigaction action = {};
  action.sa_sigaction = emulate;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, nullptr);
}

}  // namespace
