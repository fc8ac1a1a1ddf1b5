"""A Conv, Dense or MaxPool2d node, seen as a window that slides over an image."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node, Shape, Tensor, is_a
from edgeinfer.generator.ops import Activation, Window, groups_of, inputs_of, is_depthwise
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.plan.conv.formats import Format, format_of
from edgeinfer.generator.view import View
from edgeinfer.profiles import Profile

_POINT = Window(kernel=(1, 1), strides=(1, 1), dilations=(1, 1), pads=(0, 0))


def image_shape(node: Node, tensor: Tensor) -> Shape:
    """NCHW. A dense layer's rows are the pixels of an image one pixel high."""
    if is_a(node, ops.Dense):
        return (1, tensor.shape[-1], 1, math.prod(tensor.shape[:-1]))
    return tensor.shape


def as_image(node: Node, tensor: Tensor, view: View) -> View | None:
    if not is_a(node, ops.Dense):
        return view
    _, channels, _, rows = image_shape(node, tensor)
    matrix = view.reshaped((1, 1, rows, channels))
    return matrix.transposed((0, 3, 1, 2)) if matrix else None


@dataclass(frozen=True)
class Layer:
    node: Node
    format: Format = Format.FLOAT

    @classmethod
    def of(cls, node: Node, profile: Profile, options: PlanOptions) -> Self:
        return cls(node, format_of(node, profile, options))

    @cached_property
    def input_shape(self) -> Shape:
        return image_shape(self.node, self.node.input(0))

    @cached_property
    def output_shape(self) -> Shape:
        return image_shape(self.node, self.node.output)

    @property
    def window(self) -> Window:
        op = self.node.op
        return op.window if isinstance(op, ops.Conv | ops.MaxPool2d) else _POINT

    @property
    def groups(self) -> int:
        return groups_of(self.node)

    @property
    def activation(self) -> Activation | None:
        return self.node.op.activation if isinstance(self.node.op, ops.Linear) else None

    @property
    def residual(self) -> Tensor | None:
        return None if self.is_pool else inputs_of(self.node).residual

    @property
    def residual_last(self) -> bool:
        return isinstance(self.node.op, ops.Linear) and self.node.op.residual_last

    @property
    def is_exact(self) -> bool:
        """Whether its operator allows it no transform and no halves: see `emit_exact`."""
        return isinstance(self.node.op, ops.Linear) and self.node.op.exact

    @property
    def shortcut(self) -> Tensor | None:
        return None if self.is_pool else inputs_of(self.node).shortcut

    @property
    def input_channels(self) -> int:
        return self.input_shape[1]

    @property
    def output_channels(self) -> int:
        return self.output_shape[1]

    @property
    def shortcut_channels(self) -> int:
        return self.shortcut.shape[1] if self.shortcut else 0

    @property
    def pixels(self) -> int:
        batch, _, height, width = self.output_shape
        return batch * height * width

    @property
    def taps(self) -> int:
        return math.prod(self.window.kernel)

    @property
    def row_span(self) -> int:
        """How many input rows one output row reaches over."""
        return (self.window.kernel[0] - 1) * self.window.dilations[0] + 1

    @property
    def is_pool(self) -> bool:
        return is_a(self.node, ops.MaxPool2d)

    @property
    def is_channelwise(self) -> bool:
        return self.is_pool or is_depthwise(self.node)

    @property
    def depth(self) -> int:
        """Products in each output's sum."""
        return self.taps * self.input_channels // self.groups + self.shortcut_channels

    @property
    def flops(self) -> int:
        """Of the plain algorithm, so that rates compare across algorithms."""
        return self.pixels * self.output_channels * (self.taps if self.is_pool else 2 * self.depth)

    def merged_groups(self, lanes: int) -> int:
        """Groups too narrow to fill a vector are joined, with zero weights between them."""
        width = self.output_channels // self.groups
        sizes = (n for n in range(1, self.groups + 1) if self.groups % n == 0)
        return self.groups // next((n for n in sizes if n * width >= lanes), self.groups)

    @property
    def key(self) -> str:
        """Names the layer in a tuning file. One of another shape or format takes other settings."""
        shape = "x".join(map(str, (*self.output_shape, self.depth)))
        return f"{self.node.name} {shape}" + ("" if self.format is Format.FLOAT else " fp16")
