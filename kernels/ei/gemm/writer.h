// The steps of an epilogue that happen in registers, once the sums are real values.
#pragma once

#include "ei/gemm/epilogue.h"
#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

// An epilogue's clip, for kernels that write one vector at a time.
template <class T, bool MayOverflow = true>
class Clip {
 public:
  explicit Clip(const Epilogue& epilogue)
      : low_(splat_as<VectorFor<T>>(epilogue.low())),
        high_(splat_as<VectorFor<T>>(epilogue.high())) {}

  EI_INLINE VectorFor<T> operator()(VectorFor<T> value) const {
    return clamp(MayOverflow ? overflow_to_nan(value) : value, low_, high_);
  }

 private:
  VectorFor<T> low_, high_;
};

// For outputs of floats or halves. Bytes have the Requantiser of ei/integer/requantise.h.
template <class T>
class Writer {
 public:
  using Vector = VectorFor<T>;
  static constexpr int kChannels = kLanesOf<T>;

  explicit Writer(const Epilogue& epilogue)
      : low_(static_cast<Lane>(epilogue.low())),
        high_(static_cast<Lane>(epilogue.high())),
        clamps_(epilogue.clamps()),
        has_ceiling_(epilogue.high() < __builtin_inff()),
        may_overflow_(epilogue.may_overflow()),
        adds_residual_(epilogue.adds_residual()) {}

  bool adds_residual() const { return adds_residual_; }

  // A tile, from pixel `first`. `channels` fills the vectors, unless masks are free.
  template <int Rows, int Vectors>
  EI_INLINE void write(Vector (&values)[Rows][Vectors], const OutputRows& rows, Index first,
                       int channels, bool may_add) const {
    const auto lanes = [=](int v) {
      return v + 1 < Vectors ? kChannels : channels - v * kChannels;
    };
    const auto each = [&](const auto& change) EI_INLINE_LAMBDA {
      EI_UNROLL
      for (int i = 0; i < Rows * Vectors; ++i) change(values[i / Vectors][i % Vectors]);
    };
    if (may_add && adds_residual_) {
      EI_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const T* from = opaque(rows.residual<T>(first + r));
        EI_UNROLL
        for (int v = 0; v < Vectors; ++v)
          values[r][v] += load_first(from + v * kChannels, lanes(v));
      }
    }
    if (clamps_) {
      if (may_overflow_) each([](Vector& value) { value = overflow_to_nan(value); });
      each([low = splat_as<Vector>(low_)](Vector& value) { value = at_least(value, low); });
      if (has_ceiling_) {
        each([high = splat_as<Vector>(high_)](Vector& value) { value = at_most(value, high); });
      }
    }
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      T* to = opaque(rows.output<T>(first + r));
      EI_UNROLL
      for (int v = 0; v < Vectors; ++v) store_first(to + v * kChannels, values[r][v], lanes(v));
    }
  }

 private:
  using Lane = LaneOf<Vector>;

  Lane low_, high_;
  bool clamps_, has_ceiling_, may_overflow_, adds_residual_;
};

// Writes one vector of one pixel, whole or not.
template <class Writer, class Vector>
EI_INLINE void write_vector(const Writer& writer, Vector value, OutputRows rows, Index pixel,
                            int channel) {
  Vector tile[1][1] = {{value}};
  rows.offset += channel;
  writer.write(tile, rows, pixel, static_cast<int>(min(rows.channels - channel, writer.kChannels)),
               true);
}

// The way out for a tile whose last vector is not full; rare, so compiled once.
template <class T>
EI_NOINLINE void write_spilled(const Epilogue& epilogue, const OutputRows& rows, Index first,
                               int pixels, const T* values) {
  const Writer<T> writer(epilogue);
  for (Index pixel = first; pixel < first + pixels; ++pixel) {
    for (int channel = 0; channel < rows.channels; channel += kLanesOf<T>, values += kLanesOf<T>) {
      write_vector(writer, load(values), rows, pixel, channel);
    }
  }
}

}  // namespace EI_NAMESPACE
