#include "ei/gemm/epilogue.h"

#include "ei/simd/simd.h"

namespace EI_NAMESPACE {

template <class T>
void finish(const Epilogue& epilogue, const OutputRows& rows) {
  if (epilogue.activates()) activate<T>(epilogue.activation, rows);
  if (!epilogue.residual_last) return;
  rows.for_runs<T, true>([](T* to, const T* from, Index count) {
    Index at = 0;
    for (; at + kLanesOf<T> <= count; at += kLanesOf<T>) {
      store(to + at, load(to + at) + load(from + at));
    }
    if (const auto rest = static_cast<int>(count - at)) {
      store_first(to + at, load_first(to + at, rest) + load_first(from + at, rest), rest);
    }
  });
}

template void finish<float>(const Epilogue&, const OutputRows&);
#if defined(EI_HAS_HALF_ARITHMETIC)
template void finish<Half>(const Epilogue&, const OutputRows&);
#endif

void finish_row(Finish finish, const Epilogue& epilogue, const AnyOutput& output, int image,
                int y) {
  if (!epilogue.needs_finish()) return;
  constexpr int kBatch = 64;
  void* outputs[kBatch];
  const void* residuals[kBatch];
  const AnyInput& residual = epilogue.residual;
  std::byte* const output_row = output.row(image, y);
  const std::byte* const residual_row = residual.data ? residual.row(image, y) : nullptr;
  for (int x = 0; x < output.width; x += kBatch) {
    const auto pixels = static_cast<int>(min(kBatch, output.width - x));
    for (int i = 0; i < pixels; ++i) {
      outputs[i] = output_row + (x + i) * output.pixel_pitch;
      residuals[i] = residual_row + (x + i) * residual.pixel_pitch;
    }
    const Index first_pixel = (Index{image} * output.height + y) * output.width + x;
    finish(epilogue, {pixels, outputs, residuals, 0, output.channels, first_pixel});
  }
}

}  // namespace EI_NAMESPACE
