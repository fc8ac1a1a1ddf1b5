#include "ei/ops/normalize.h"

#include "ei/ops/fold.h"

namespace EI_NAMESPACE {
namespace {

struct Moments {
  float mean, inverse_deviation;
};

float inverse_deviation(float variance, float epsilon) {
  return 1 / __builtin_sqrtf(variance + epsilon);
}

Moments line_moments(const float* line, Index length, float epsilon) {
  const float count = static_cast<float>(length);
  const float mean = fold_line(SumFold{}, line, length) / count;
  const float squares = fold_line(SquaredDistanceFold{{}, splat_block(mean)}, line, length);
  return {mean, inverse_deviation(squares / count, epsilon)};
}

void normalize_planes(const GroupNorm& op, Index group) {
  const Index length = op.group_channels * op.pixels;
  const Moments moments = line_moments(op.input + group * length, length, op.epsilon);
  for (Index i = 0; i < op.group_channels; ++i) {
    const Index channel = group % op.groups * op.group_channels + i;
    const float* from = op.input + group * length + i * op.pixels;
    float* to = op.output + group * length + i * op.pixels;
    const Vec gain = splat(op.scale[channel] * moments.inverse_deviation);
    const Vec bias = splat(op.bias[channel]);
    for_each_vector(op.pixels, [&](Index at, int count) {
      store_first(to + at, fma(load_first(from + at, count) - moments.mean, gain, bias), count);
    });
  }
}

// Replaces each channel's sum over the pixels with the mean over its group.
void average_groups(const GroupNorm& op, float* sums, Index channels) {
  for (Index first = 0; first < channels; first += op.group_channels) {
    const float total = fold_line(SumFold{}, sums + first, op.group_channels);
    const float mean = total / static_cast<float>(op.group_channels * op.pixels);
    for (Index i = 0; i < op.group_channels; ++i) sums[first + i] = mean;
  }
}

// Channels `first` to first + channels, which are whole groups, of one image.
void normalize_columns(const GroupNorm& op, Index image, Index first, Index channels,
                       float* scratch) {
  const Index pitch = op.groups * op.group_channels;
  const float* from = op.input + image * op.pixels * pitch + first;
  float* to = op.output + image * op.pixels * pitch + first;
  float* mean = scratch;
  float* gain = scratch + channels;
  const auto sum_columns = [&](float* sums, const auto& fold_at) {
    for (Index at = 0; at < channels; at += kBlockWidth) {
      const int count = static_cast<int>(min(kBlockWidth, channels - at));
      ColumnBlock total = splat_block(0);
      fold_columns(fold_at(at, count), from + at, op.pixels, pitch, count, total);
      store_block(sums + at, total, count);
    }
    average_groups(op, sums, channels);
  };
  sum_columns(mean, [](Index, int) { return SumFold{}; });
  sum_columns(gain, [&](Index at, int count) {
    SquaredDistanceFold fold{};
    std::memcpy(fold.centre.part, mean + at, sizeof(float) * static_cast<std::size_t>(count));
    return fold;
  });
  for (Index i = 0; i < channels; ++i) {
    gain[i] = op.scale[first + i] * inverse_deviation(gain[i], op.epsilon);
  }
  const float* bias = op.bias + first;
  for (Index pixel = 0; pixel < op.pixels; ++pixel, from += pitch, to += pitch) {
    for_each_vector(channels, [&](Index at, int count) {
      const Vec centred = load_first(from + at, count) - load_first(mean + at, count);
      const Vec result = fma(centred, load_first(gain + at, count), load_first(bias + at, count));
      store_first(to + at, result, count);
    });
  }
}

}  // namespace

void run(const Workers& workers, const LayerNorm& op) {
  for_each_line(workers, op.lines, 3 * op.length, [&](Offsets<2> line, std::byte*) {
    const float *from = op.input + line[0], *scale = op.scale, *bias = op.bias;
    float* to = op.output + line[1];
    const Moments moments = line_moments(from, op.length, op.epsilon);
    for_each_vector(op.length, [&](Index at, int count) {
      Vec value = (load_first(from + at, count) - moments.mean) * moments.inverse_deviation;
      if (scale) value *= load_first(scale + at, count);
      if (bias) value += load_first(bias + at, count);
      store_first(to + at, value, count);
    });
  });
}

void run(const Workers& workers, const GroupNorm& op) {
  const Index cost = 3 * op.group_channels * op.pixels;
  if (!op.channels_last) {
    return workers.for_ranges(op.batch * op.groups, cost, [&](Range range, std::byte*) {
      for (Index group = range.begin; group < range.end; ++group) normalize_planes(op, group);
    });
  }
  // Threads take bands of at least a cache line from each pixel.
  const Index band = divide_up(16, op.group_channels), bands = divide_up(op.groups, band);
  workers.for_ranges(op.batch * bands, cost * band, [&](Range range, std::byte* scratch) {
    for (Index item = range.begin; item < range.end;) {
      const Index first = item % bands, count = min(bands - first, range.end - item);
      const Index groups = min(count * band, op.groups - first * band);
      normalize_columns(op, item / bands, first * band * op.group_channels,
                        groups * op.group_channels, reinterpret_cast<float*>(scratch));
      item += count;
    }
  });
}

}  // namespace EI_NAMESPACE
