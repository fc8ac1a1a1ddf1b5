#include "ei/conv/epilogue.h"

namespace EI_NAMESPACE {

void Epilogue::finish(float* const* outputs, const float* const* residuals, int pixels,
                      Index offset, int count) const {
  if (activation.kind != ActivationKind::none && !clamps()) {
    activate(activation, outputs, pixels, offset, count);
  }
  if (!residual_last) return;
  for (int pixel = 0; pixel < pixels; ++pixel) {
    float* to = outputs[pixel] + offset;
    const float* from = residuals[pixel] + offset;
    int at = 0;
    for (; at + kLanes <= count; at += kLanes) store(to + at, load(to + at) + load(from + at));
    for (; at < count; ++at) to[at] += from[at];
  }
}

void Epilogue::finish_row(const OutputImage& output, int image, int y) const {
  if (!needs_finish()) return;
  constexpr int kBatch = 64;
  float* outputs[kBatch];
  const float* residuals[kBatch];
  float* output_row = output.row(image, y);
  const float* residual_row = residual_last ? residual.row(image, y) : nullptr;
  for (int x = 0; x < output.width; x += kBatch) {
    const auto pixels = static_cast<int>(min(kBatch, output.width - x));
    for (int i = 0; i < pixels; ++i) {
      outputs[i] = output_row + (x + i) * output.pixel_pitch;
      residuals[i] = residual_last ? residual_row + (x + i) * residual.pixel_pitch : nullptr;
    }
    finish(outputs, residuals, pixels, 0, output.channels);
  }
}

}  // namespace EI_NAMESPACE
