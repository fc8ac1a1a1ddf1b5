"""Layers with float inputs and 8-bit weights, which round their inputs on each call.

One value that is rounded the other way shows in the layer's result. So the scale and the rounding
are LiteRT's to the bit, which takes some care in float32.
"""

from dataclasses import dataclass

import numpy as np

from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.step import Step
from edgeinfer.generator.graph import FLOAT, Array, Shape, Tensor

# Adding a whole half would carry the number just below a half up to 1.
_ALMOST_HALF = float(np.nextafter(np.float32(0.5), np.float32(0)))


@dataclass(frozen=True)
class Rounded:
    """The input is (steps - offset) * scale. The steps are int8, decoded with a scale of 1."""

    step: Step
    steps: Tensor
    scale: Tensor
    offset: Tensor | None

    def restore(self, sums: Tensor, weight_sums: Array) -> Tensor:
        """A linear layer's result, from that for the steps and that for an input of ones."""
        step = self.step
        if self.offset:
            sums = step.onnx("Sub", sums, step.onnx("Mul", self.offset, weight_sums.astype(FLOAT)))
        return step.onnx("Mul", sums, self.scale)

    def real(self) -> Tensor:
        return self.restore(self.steps, np.ones(()))


def applies(step: Step, data: int = 0) -> bool:
    """The weights are the second input."""
    weights = step.declared(1)
    if step.declared(data).type != "FLOAT32" or not weights.is_quantised:
        return False
    step.constant(1, "weights")
    if weights.dtype != np.int8 or weights.zero_points.any():
        raise Refusal(
            f"expected {weights.name!r} as INT8 with a zero point of 0, since the input is float; "
            "convert the model again"
        )
    return True


def rounded(step: Step, x: Tensor, axes: Shape, has_offset: bool) -> Rounded:
    """Each line along `axes` has a scale of its own."""
    most = step.onnx("Max", step.onnx("ReduceMax", x, axes), 0)
    depth = step.onnx("Max", step.onnx("Neg", step.onnx("ReduceMin", x, axes)), 0)
    offset = None
    if has_offset:
        scale = _or_one(step, _over_255(step, most, depth))
        offset = _nearest(step, step.onnx("Sub", step.onnx("Div", depth, scale), 128))
        scaled = step.onnx("Add", step.onnx("Mul", x, step.onnx("Div", 1, scale)), offset)
    else:
        reach = _or_one(step, step.onnx("Max", most, depth))
        scale = step.onnx("Div", reach, 127)
        scaled = step.onnx("Mul", x, step.onnx("Div", 127, reach))
    unit = step.literal(1), step.literal(np.zeros((), np.int8))
    integers = step.onnx("QuantizeLinear", _nearest(step, scaled), *unit)
    return Rounded(step, step.onnx("DequantizeLinear", integers, *unit), scale, offset)


def _or_one(step: Step, x: Tensor) -> Tensor:
    return step.onnx("Where", step.onnx("Equal", x, 0), 1, x)


def _nearest(step: Step, x: Tensor) -> Tensor:
    """Halves go away from zero."""
    size = step.onnx("Floor", step.onnx("Add", step.onnx("Abs", x), _ALMOST_HALF))
    return step.onnx("Mul", size, step.onnx("Sign", x))


def _over_255(step: Step, a: Tensor, b: Tensor) -> Tensor:
    """(a + b) / 255 as in double precision, rounded once. Neither is negative."""
    total = step.onnx("Add", a, b)
    larger, smaller = step.onnx("Max", a, b), step.onnx("Min", a, b)
    lost = step.onnx("Sub", smaller, step.onnx("Sub", total, larger))
    guess = step.onnx("Div", total, 255)
    # Exact, as 255 is one less than a power of two.
    rest = step.onnx("Add", step.onnx("Sub", total, step.onnx("Mul", guess, 256)), guess)
    return step.onnx("Add", guess, step.onnx("Div", step.onnx("Add", rest, lost), 255))
