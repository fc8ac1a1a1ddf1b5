"""A Conv, Dense or MaxPool2d node, seen as a window that slides over an image."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from edgeinfer.generator import ops
from edgeinfer.generator.graph import HALF, Node, Shape, Tensor, is_a
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.plan.conv.formats import Format, format_of
from edgeinfer.generator.plan.conv.microkernels import Microkernel, microkernels
from edgeinfer.generator.plan.conv.parameters import POINT
from edgeinfer.generator.symbolic import at_most
from edgeinfer.generator.view import View
from edgeinfer.profiles import Profile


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
    profile: Profile
    format: Format

    @classmethod
    def of(cls, node: Node, profile: Profile, options: PlanOptions) -> Self:
        return cls(node, profile, format_of(node, profile, options))

    @property
    def name(self) -> str:
        return self.node.name

    @cached_property
    def microkernel(self) -> Microkernel:
        table = microkernels(self.profile)
        microkernel = {
            Format.FLOAT: table.fp32,
            Format.BYTE_WEIGHTS: table.int8_staged,
            Format.HALF_WEIGHTS: table.fp16_widened,
            Format.HALF: table.fp16,
            Format.HALF_TENSORS: table.fp16_fast,
            Format.INT8: table.int8_dynamic if self.is_dynamic else table.int8,
        }[self.format]
        assert microkernel is not None
        return microkernel

    @property
    def op(self) -> ops.Linear:
        """A pool has the epilogue of a plain layer, which is none."""
        return self.node.op if isinstance(self.node.op, ops.Linear) else ops.Linear()

    @cached_property
    def inputs(self) -> ops.LinearInputs:
        return ops.inputs_of(self.node)

    @cached_property
    def input_shape(self) -> Shape:
        """At its largest, for which a layer is planned. So is `output_shape`."""
        return at_most(image_shape(self.node, self.node.input(0)))

    @cached_property
    def output_shape(self) -> Shape:
        return at_most(image_shape(self.node, self.node.output))

    @property
    def element_bytes(self) -> int:
        """Of the input."""
        return self.node.input(0).dtype.itemsize

    @property
    def input_is_signed(self) -> bool:
        return self.node.input(0).dtype.kind == "i"

    @property
    def window(self) -> ops.Window:
        op = self.node.op
        return op.window if isinstance(op, ops.Conv | ops.MaxPool2d) else POINT

    @property
    def residual(self) -> Tensor | None:
        return None if self.is_pool else self.inputs.residual

    @property
    def shortcut(self) -> Tensor | None:
        return None if self.is_pool else self.inputs.shortcut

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
    def is_dense(self) -> bool:
        return is_a(self.node, ops.Dense)

    @property
    def is_dynamic(self) -> bool:
        return ops.is_dynamic(self.node)

    @property
    def is_pool(self) -> bool:
        return is_a(self.node, ops.MaxPool2d)

    @property
    def is_channelwise(self) -> bool:
        return self.is_pool or ops.is_depthwise(self.node)

    @property
    def model_groups(self) -> int:
        return ops.groups_of(self.node)

    @cached_property
    def groups(self) -> int:
        """The GEMM's. Groups too narrow to fill a vector are joined, with zeros between them."""
        count, lanes = self.model_groups, self.microkernel.lanes
        width = self.output_channels // count
        sizes = (n for n in range(1, count + 1) if count % n == 0)
        return count // next((n for n in sizes if n * width >= lanes), count)

    @property
    def depth(self) -> int:
        """The GEMM's, with the zeros between joined groups."""
        return self.taps * self.input_channels // self.groups + self.shortcut_channels

    @property
    def terms(self) -> int:
        """Products in each output's sum, as the model has it."""
        return self.taps * self.input_channels // self.model_groups + self.shortcut_channels

    @property
    def panel_vectors(self) -> int:
        return self.microkernel.vectors_for(self.output_channels // self.groups)

    @property
    def flops(self) -> int:
        """Of the plain algorithm, so that rates compare across algorithms."""
        return self.node.output.size * (self.taps if self.is_pool else 2 * self.terms)

    @property
    def key(self) -> str:
        """Names the layer in a tuning file. One of another shape or format takes other settings."""
        shape = "x".join(map(str, (*self.output_shape, self.terms)))
        suffix = "" if self.format.precision == "fp32" else f" {self.format.precision}"
        suffix += "-fast" if HALF in (self.node.input(0).dtype, self.node.output.dtype) else ""
        return f"{self.name} {shape}{suffix}"
