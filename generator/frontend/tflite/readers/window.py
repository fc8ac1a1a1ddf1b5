"""The padding of convolutions and pools."""

from typing import Any

from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.litert import enum_name
from edgeinfer.generator.graph import Shape


def strides_of(options: Any) -> Shape:
    strides = (options.strideH, options.strideW)
    if min(strides) < 1:
        raise Refusal(f"expected positive strides, got {list(strides)}")
    return strides


def pads_of(options: Any, sizes: Shape, kernel: Shape, dilations: Shape = (1, 1)) -> list[int]:
    """Above, left, below and right. SAME puts an odd pixel after the image."""
    if enum_name("Padding", options.padding) != "SAME":
        return [0] * 4
    totals = [
        max((size - 1) // stride * stride + (taps - 1) * dilation + 1 - size, 0)
        for size, taps, stride, dilation in zip(
            sizes, kernel, strides_of(options), dilations, strict=True
        )
    ]
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]
