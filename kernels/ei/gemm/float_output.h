// The part of a trait that writes tiles of floats or halves.
#pragma once

#include "ei/gemm/gemm.h"
#include "ei/gemm/writer.h"

namespace EI_NAMESPACE {

template <class T>
class FloatOutput {
 public:
  FloatOutput(const Gemm& gemm, const Panel& panel)
      : epilogue_(*gemm.epilogue), rows_(panel.output), writer_(epilogue_) {}

  static bool is_plain(const Gemm& gemm) { return !gemm.epilogue->adds_residual(); }

 protected:
  alignas(kCacheLine) static constexpr T kZeros[4 * kLanesOf<Half>] = {};

  // The panel's part of the epilogue's bias, or zeros.
  static const T* bias_of(const Gemm& gemm, const Panel& panel) {
    const auto* bias = static_cast<const T*>(gemm.epilogue->bias);
    return bias ? bias + panel.first_channel : kZeros;
  }

  // A panel takes a line or two from each pixel, a pattern that hardware does not foresee.
  template <bool Plain, int Rows, int Channels>
  EI_INLINE void prefetch_residuals(Index row) const {
    if (Plain || !writer_.adds_residual()) return;
    EI_UNROLL
    for (int r = 0; r < Rows; ++r) {
      EI_UNROLL
      for (int at = 0; at < Channels; at += kCacheLine / sizeof(T)) {
        __builtin_prefetch(rows_.template residual<T>(row + r) + at);
      }
    }
  }

  template <bool Plain, int Rows, int Vectors>
  EI_INLINE void write_values(VectorFor<T> (&values)[Rows][Vectors], Index row) const {
    constexpr int kWidth = Vectors * kLanesOf<T>;
    if (Plain || kMasksAreFree || rows_.channels == kWidth) {
      const int channels = !Plain && kMasksAreFree ? rows_.channels : kWidth;
      return writer_.write(values, rows_, row, channels, !Plain);
    }
    T spilled[Rows * kWidth];
    EI_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      store(spilled + i * kLanesOf<T>, values[i / Vectors][i % Vectors]);
    }
    write_spilled(epilogue_, OutputRows(rows_), row, Rows, spilled);
  }

  const Epilogue& epilogue_;
  const OutputRows rows_;
  const Writer<T> writer_;
};

}  // namespace EI_NAMESPACE
