#include "ei/integer/softmax.h"

#include "ei/ops/fold.h"
#include "ei/ops/softmax.h"
#include "ei/simd/integers.h"

namespace EI_NAMESPACE {
namespace {

// It takes a copy, which a store of bytes cannot change.
void compute_lines(const IntegerSoftmax op, Range lines, float* values) {
  const Rounding rounding(op.output_encoding);
  const Vec scale = splat(op.scales[0]), steps_in_one = splat(op.scales[1]);
  const int flip = op.input_encoding.flip(), zero = op.input_encoding.zero();
  for (Index first = lines.begin; first < lines.end; first += kSoftmaxLines) {
    const Index count = min(kSoftmaxLines, lines.end - first);
    Byte* places[kSoftmaxLines];
    for (Index i = 0; i < count; ++i) {
      const Offsets<2> offsets = op.outer.at(first + i);
      const Byte* from = static_cast<const Byte*>(op.input) + offsets[0];
      places[i] = static_cast<Byte*>(op.output) + offsets[1];
      for_each_vector(op.length, [&](Index at, int lanes) {
        const IntVec steps = (widen_first(from + at, lanes) ^ flip) - zero;
        store_first(values + i * op.length + at, to_float(steps) * scale, lanes);
      });
    }
    softmax_lines(values, values, count, op.length);
    for (Index i = 0; i < count; ++i) {
      for_each_vector(op.length, [&](Index at, int lanes) {
        const Vec shares = load_first(values + i * op.length + at, lanes);
        const Vec steps = shares * steps_in_one;
        store_rounded<1>(rounding, places[i] + at, &steps, lanes);
      });
    }
  }
}

}  // namespace

void run(const Workers& workers, const IntegerSoftmax& op) {
  workers.for_ranges(op.outer.count(), 4 * op.length, [&](Range lines, std::byte* scratch) {
    compute_lines(op, lines, reinterpret_cast<float*>(scratch));
  });
}

}  // namespace EI_NAMESPACE
