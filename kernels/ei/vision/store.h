// Writes a picture's values as the type of the model's input.
#pragma once

#include "ei/isa/portable/halves.h"
#include "ei/vision/number_type.h"

namespace EI_NAMESPACE {

constexpr Index picture_element_bytes(NumberType element) {
  return element == NumberType::float32 ? 4 : element == NumberType::float16 ? 2 : 1;
}

// Writes the first `count` lanes, `stride` elements apart. Bytes are rounded to even and saturate.
template <class Floats>
EI_INLINE void store_values(NumberType element, void* origin, Index offset, Index stride,
                            Floats values, int count) {
  constexpr int kCount = sizeof(Floats) / sizeof(float);
  if (element == NumberType::float32) {
    float* to = static_cast<float*>(origin) + offset;
    if (stride == 1 && count == kCount) return store_as(to, values);
    for (int lane = 0; lane < count; ++lane) to[lane * stride] = values[lane];
  } else if (element == NumberType::float16) {
    Half halves[kCount];
    narrow_to_halves(halves, values);
    Half* to = static_cast<Half*>(origin) + offset;
    for (int lane = 0; lane < count; ++lane) to[lane * stride] = halves[lane];
  } else {
    const Floats low = Floats{} + (element == NumberType::int8 ? -128.0f : 0.0f),
                 high = low + 255.0f;
    values = values < low ? low : values;
    values = values > high ? high : values;
    // The sum's last place is 1, so its low byte is the rounded value in two's complement.
    const auto bits = (typename VectorOf<std::int32_t, kCount>::Type)(values + 0x1.8p23f);
    Byte* to = static_cast<Byte*>(origin) + offset;
    for (int lane = 0; lane < count; ++lane) to[lane * stride] = static_cast<Byte>(bits[lane]);
  }
}

}  // namespace EI_NAMESPACE
