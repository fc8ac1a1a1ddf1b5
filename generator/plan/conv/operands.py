"""The parts of a kernel's parameters that every sliding-window kernel has."""

from dataclasses import dataclass

import numpy as np

from edgeinfer.generator.graph import Shape
from edgeinfer.generator.ops import Window
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.sizes import FLOAT_BYTES, odd_lines
from edgeinfer.generator.program import Argument, Code, Op
from edgeinfer.generator.view import View


def spread_pitch(floats: int) -> int:
    return odd_lines(floats * FLOAT_BYTES) // FLOAT_BYTES


@dataclass(frozen=True)
class Ring:
    """The latest rows of an NCHW-shaped tensor, channels last, in a thread's scratch."""

    shape: Shape
    rows: int

    @property
    def pixel_pitch(self) -> int:
        channels = self.shape[1]
        return spread_pitch(channels) if channels % 128 == 0 else channels

    @property
    def row_pitch(self) -> int:
        return spread_pitch(self.shape[3] * self.pixel_pitch)

    @property
    def nbytes(self) -> int:
        return self.rows * self.row_pitch * FLOAT_BYTES


@dataclass(frozen=True)
class Operands:
    """Views are NCHW-shaped."""

    input: View | Ring
    output: View | Ring
    residual: View | None = None
    shortcut: View | None = None


@dataclass(frozen=True)
class Kernel:
    """A layer that is ready to be called, or to be a stage of a chain."""

    op: Op
    description: str
    scratch_bytes: int = 0
    temporaries: tuple[View, ...] = ()
    may_overwrite_residual: bool = False
    format: Format = Format.FLOAT


def image(place: View | Ring) -> Argument:
    """image.h's Image."""
    batch, channels, height, width = place.shape
    size = batch, height, width, channels
    if isinstance(place, Ring):
        return (None, *size, 0, place.row_pitch, place.pixel_pitch, place.rows)
    return (place, *size, place.strides[0], *place.strides[2:], height)


def channel_pitch(place: View | Ring) -> int:
    return place.strides[1] if isinstance(place, View) else 1


def window_fields(layer: Layer, operands: Operands) -> dict[str, Argument]:
    images = {"input": image(operands.input), "output": image(operands.output)}
    return images | slide_fields(layer.window)


def slide_fields(window: Window) -> dict[str, Argument]:
    slides = zip(window.kernel, window.strides, window.dilations, window.pads, strict=True)
    by_axis = zip("yx", slides, strict=True)
    return {f"window.{axis}": slide for axis, slide in by_axis if slide != (1, 1, 1, 0)}


def epilogue_fields(layer: Layer, operands: Operands) -> dict[str, Argument]:
    fields: dict[str, Argument] = {}
    if activation := layer.activation:
        kind = Code(f"ActivationKind::{activation.kind}")
        fields["epilogue.activation"] = (kind, float(activation.alpha), float(activation.beta))
    if operands.residual:
        fields["epilogue.residual"] = image(operands.residual)
    if layer.residual_last:
        fields["epilogue.residual_last"] = True
    return fields


def zeros(builder: Builder, layer: Layer, count: int) -> View:
    return builder.weight(f"{layer.node.name}:zeros", np.zeros(count, np.float32))
