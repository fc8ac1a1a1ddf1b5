#include "ei/integer/requantise.h"

namespace EI_NAMESPACE {
namespace {

// Makes steps of the output's scale, as QuantizeLinear does, which takes NaN for the least value.
void activate_and_scale(const Epilogue& epilogue, Vec* values, int count) {
  void* const row = values;
  activate<float>(epilogue.activation, {1, &row, nullptr, 0, count * kLanes});
  const Vec scale = splat(*epilogue.output_scale), least = splat(-kMostSteps);
  for (int i = 0; i < count; ++i) {
    const Vec steps = values[i] / scale;
    values[i] = steps > least ? steps : least;
  }
}

// Writes Vectors at a time from `channel`, while they are whole, and returns the channel after.
template <int Vectors>
EI_INLINE int round_vectors(const Rounding& rounding, const OutputRows rows, Range pixels,
                            const Vec* values, int channel) {
  const Index pitch = divide_up(rows.channels, kLanes);
  for (; channel + Vectors * kLanes <= rows.channels; channel += Vectors * kLanes) {
    const Vec* from = values + channel / kLanes;
    for (Index pixel = pixels.begin; pixel < pixels.end; ++pixel, from += pitch) {
      store_rounded<Vectors>(rounding, rows.output<Byte>(pixel) + channel, from, Vectors * kLanes);
    }
  }
  return channel;
}

}  // namespace

void write_real(const Epilogue& epilogue, const OutputRows& rows, Index first, int pixels,
                Vec* values) {
  if (!epilogue.writes_bytes()) {
    return write_spilled(epilogue, rows, first, pixels, reinterpret_cast<const float*>(values));
  }
  const auto vectors = static_cast<int>(divide_up(rows.channels, kLanes));
  if (epilogue.output_scale) activate_and_scale(epilogue, values, pixels * vectors);
  const Rounding rounding(epilogue.encoding);
  const Range all{first, first + pixels};
  int channel = round_vectors<4>(rounding, rows, all, values, 0);
  channel = round_vectors<2>(rounding, rows, all, values, channel);
  channel = round_vectors<1>(rounding, rows, all, values, channel);
  for (int i = 0; channel < rows.channels && i < pixels; ++i) {
    store_rounded<1>(rounding, rows.output<Byte>(first + i) + channel,
                     values + (i + 1) * vectors - 1, rows.channels - channel);
  }
}

}  // namespace EI_NAMESPACE
