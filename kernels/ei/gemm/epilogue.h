// What turns a layer's sums into its outputs, at every precision.
//
// In registers:   sums -> bias and scale -> residual -> clip -> requantisation -> store
// In the cache:   any other activation, or a table -> a residual that comes last
#pragma once

#include "ei/encoding.h"
#include "ei/gemm/output_rows.h"
#include "ei/image.h"
#include "ei/ops/activation.h"

namespace EI_NAMESPACE {

struct Epilogue {
  // By channel, with each group of a convolution padded to whole vectors. The microkernel says
  // which of them it takes, and the bias's type.
  const void* bias = nullptr;
  const float* scales = nullptr;
  const float* offsets = nullptr;
  const std::int32_t* weight_zeros = nullptr;
  // What holds for these 8-bit weights. Retraining may change it, so it is stored with them.
  const Byte* weight_traits = nullptr;
  // Likewise, for halves: whether no sum can overflow.
  const Byte* bounded = nullptr;
  // For an input that is quantised at run time. Its zero point has the input's own type.
  const void* input_zero = nullptr;
  const float* input_scale = nullptr;

  Activation activation;
  AnyInput residual;  // Optional. May be the output itself, unless `residual_last`.
  bool residual_last = false;

  // For an 8-bit output. Its clip is in the encoding, its activation is a table of 256 bytes, and
  // its residual comes last, as the right side of `addition`.
  Encoding encoding;
  // Set where the model rounds only after `activation`. The scales then make real values.
  const float* output_scale = nullptr;
  const Byte* table = nullptr;
  Addition addition;
  // Null unless the runner dumps the layers: where to copy the bytes that the table and the
  // addition are about to replace, as [pixel][channel].
  void* before_table = nullptr;
  void* before_addition = nullptr;
  int traced_channels = 0;

  bool has_weight_zeros() const { return weight_traits[0]; }
  bool has_lowest_weight() const { return weight_traits[1]; }
  Byte extra_steps() const { return weight_traits[2]; }  // See requantise.h.
  bool writes_bytes() const { return encoding.levels != nullptr; }
  bool rounds_sums() const { return writes_bytes() && !output_scale; }

  bool may_overflow() const { return !bounded || !*bounded; }
  bool adds_residual() const { return residual.data && !residual_last; }
  bool clamps() const { return activation.kind == ActivationKind::clip; }
  float low() const { return clamps() ? activation.alpha : -__builtin_inff(); }
  float high() const { return clamps() ? activation.beta : __builtin_inff(); }

  bool activates() const {
    return writes_bytes() ? table != nullptr : activation.kind != ActivationKind::none && !clamps();
  }
  bool needs_finish() const { return residual_last || activates(); }
};

// The steps that happen in the cache, on outputs of type T that have just been written.
template <class T>
void finish(const Epilogue& epilogue, const OutputRows& rows);

using Finish = void (*)(const Epilogue&, const OutputRows&);

// The same for a whole row of an image.
void finish_row(Finish finish, const Epilogue& epilogue, const AnyOutput& output, int image, int y);

}  // namespace EI_NAMESPACE
