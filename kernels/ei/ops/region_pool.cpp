#include "ei/ops/region_pool.h"

#include "ei/ops/fold.h"

namespace EI_NAMESPACE {
namespace {

// Beyond this, floats no longer tell pixels apart.
constexpr float kFarthest = 1 << 24;

void fill(float* to, Index count, float value) {
  for (Index i = 0; i < count; ++i) to[i] = value;
}

// The two pixels that a sample lies between. Both weights are 0 if it is off the image.
struct Neighbours {
  Index pixel[2] = {0, 0};
  float weight[2] = {0, 0};
};

// One axis of a box, for bilinear sampling.
class SampledAxis {
 public:
  SampledAxis(const RegionPool& op, float from, float to, Index bins, Index size) : size_(size) {
    const float shift = op.half_pixel ? 0.5f : 0.0f;
    start_ = from * op.scale - shift;
    const float extent = (to * op.scale - shift) - start_;
    bin_ = (op.half_pixel || extent > 1 ? extent : 1.0f) / static_cast<float>(bins);
    samples_ = op.samples > 0 ? op.samples : static_cast<Index>(__builtin_ceilf(bin_));
  }

  Index samples() const { return samples_; }

  Neighbours at(Index bin, Index sample) const {
    const float within = (static_cast<float>(sample) + 0.5f) * bin_ / static_cast<float>(samples_);
    const float place = start_ + static_cast<float>(bin) * bin_ + within;
    if (place < -1 || place > static_cast<float>(size_)) return {};
    const Index low = min(static_cast<Index>(place), size_ - 1);
    const float past = place > 0 && low < size_ - 1 ? place - static_cast<float>(low) : 0.0f;
    return {{max(low, 0), min(low + 1, size_ - 1)}, {1 - past, past}};
  }

 private:
  Index size_, samples_;
  float start_, bin_;
};

void pool_samples(const RegionPool& op, const float* image, const float* box, Index row,
                  Index column, float* to) {
  const SampledAxis across(op, box[0], box[2], op.columns, op.width);
  const SampledAxis down(op, box[1], box[3], op.rows, op.height);
  if (max(across.samples(), down.samples()) > kMaxRegionSamples) {
    return fill(to, op.channels, __builtin_nanf(""));
  }
  if (min(across.samples(), down.samples()) <= 0) return fill(to, op.channels, 0);
  const bool averages = op.mode == RegionMode::average;
  fill(to, op.channels, averages ? 0 : -__builtin_inff());
  const float share = averages ? 1 / static_cast<float>(across.samples() * down.samples()) : 1;
  for (Index i = 0; i < down.samples(); ++i) {
    const Neighbours y = down.at(row, i);
    for (Index j = 0; j < across.samples(); ++j) {
      const Neighbours x = across.at(column, j);
      // ONNX takes the maximum of the weighted corners, and not of their sums.
      for (int corner = 0; corner < 4; ++corner) {
        const Vec weight = splat(y.weight[corner / 2] * x.weight[corner % 2] * share);
        const Index pixel = y.pixel[corner / 2] * op.width + x.pixel[corner % 2];
        const float* from = image + pixel * op.channels;
        for_each_vector(op.channels, [&](Index at, int count) {
          const Vec term = weight * load_first(from + at, count), old = load_first(to + at, count);
          store_first(to + at, averages ? old + term : at_least(old, term), count);
        });
      }
    }
  }
}

// The pixels of a bin along one axis. The box's ends are rounded, and both are inside it.
Range covered(float from, float to, Index bin, Index bins, Index size) {
  const auto start = static_cast<Index>(__builtin_roundf(from));
  const Index extent = max(static_cast<Index>(__builtin_roundf(to)) - start + 1, 1);
  const float step = static_cast<float>(extent) / static_cast<float>(bins);
  const auto inside = [&](float end) { return min(max(start + static_cast<Index>(end), 0), size); };
  return {inside(__builtin_floorf(static_cast<float>(bin) * step)),
          inside(__builtin_ceilf(static_cast<float>(bin + 1) * step))};
}

void pool_pixels(const RegionPool& op, const float* image, const float* box, Index row,
                 Index column, float* to) {
  const Range xs = covered(box[0] * op.scale, box[2] * op.scale, column, op.columns, op.width);
  const Range ys = covered(box[1] * op.scale, box[3] * op.scale, row, op.rows, op.height);
  fill(to, op.channels, xs.begin < xs.end && ys.begin < ys.end ? -__builtin_inff() : 0);
  for (Index y = ys.begin; y < ys.end; ++y) {
    for (Index x = xs.begin; x < xs.end; ++x) {
      const float* from = image + (y * op.width + x) * op.channels;
      for_each_vector(op.channels, [&](Index at, int count) {
        store_first(to + at, at_least(load_first(to + at, count), load_first(from + at, count)),
                    count);
      });
    }
  }
}

}  // namespace

void run(const Workers& workers, const RegionPool& op) {
  const Index bins = op.rows * op.columns;
  const auto pool = op.mode == RegionMode::max_of_pixels ? pool_pixels : pool_samples;
  workers.for_ranges(op.box_count * bins, 16 * op.channels, [&](Range range, std::byte*) {
    for (Index item = range.begin; item < range.end; ++item) {
      const float* box = op.boxes + item / bins * 4;
      const Index image = op.images[item / bins], bin = item % bins;
      float* to = op.output + item * op.channels;
      bool is_valid = image >= 0 && image < op.batch;
      for (int i = 0; i < 4; ++i) is_valid &= __builtin_fabsf(box[i] * op.scale) < kFarthest;
      if (is_valid) {
        const float* pixels = op.input + image * op.height * op.width * op.channels;
        pool(op, pixels, box, bin / op.columns, bin % op.columns, to);
      } else {
        fill(to, op.channels, __builtin_nanf(""));
      }
    }
  });
}

}  // namespace EI_NAMESPACE
