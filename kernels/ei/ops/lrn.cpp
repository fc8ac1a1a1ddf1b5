#include "ei/ops/lrn.h"

#include "ei/ops/fold.h"

namespace EI_NAMESPACE {
namespace {

Vec to_the_power(Vec base, float exponent) {
  if (exponent == 0.5f) return sqrt(base);
  if (exponent == 0.75f) return sqrt(base) * sqrt(sqrt(base));
  for (int lane = 0; lane < kLanes; ++lane) base[lane] = __builtin_powf(base[lane], exponent);
  return base;
}

}  // namespace

void run(const Workers& workers, const Lrn& op) {
  const Index window = op.before + 1 + op.after;
  for_each_line(
      workers, op.pixels, op.channels * window, [&](Offsets<2> pixel, std::byte* scratch) {
        const float* from = op.input + pixel[0];
        float* squares = reinterpret_cast<float*>(scratch);
        for (Index i = 0; i < op.before; ++i) squares[i] = 0;
        for (Index i = 0; i < op.after; ++i) squares[op.before + op.channels + i] = 0;
        for_each_vector(op.channels, [&](Index at, int count) {
          const Vec value = load_first(from + at, count);
          store_first(squares + op.before + at, value * value, count);
        });
        for_each_vector(op.channels, [&](Index at, int count) {
          Vec sum{};
          for (Index i = 0; i < window; ++i) sum += load_first(squares + at + i, count);
          const Vec divisor = to_the_power(sum * op.gain + op.bias, op.beta);
          store_first(op.output + pixel[1] + at, load_first(from + at, count) / divisor, count);
        });
      });
}

}  // namespace EI_NAMESPACE
