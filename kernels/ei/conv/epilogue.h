// What follows a convolution's sums: the residual and the activation.
#pragma once

#include "ei/conv/image.h"
#include "ei/ops/activation.h"

namespace EI_NAMESPACE {

struct Epilogue {
  Activation activation;
  InputImage residual;  // Optional. May be the output itself, unless `residual_last`.
  bool residual_last = false;

  // These two happen in registers; finish() does the rest.
  bool adds_residual() const { return residual.data && !residual_last; }
  bool clamps() const { return activation.kind == ActivationKind::clip; }

  Vec low() const { return splat(clamps() ? activation.alpha : -__builtin_inff()); }
  Vec high() const { return splat(clamps() ? activation.beta : __builtin_inff()); }
  bool needs_finish() const {
    return residual_last || (activation.kind != ActivationKind::none && !clamps());
  }

  // For channels offset to offset + count of some pixels, while they are still in the cache.
  void finish(float* const* outputs, const float* const* residuals, int pixels, Index offset,
              int count) const;
  void finish_row(const OutputImage& output, int image, int y) const;
};

}  // namespace EI_NAMESPACE
