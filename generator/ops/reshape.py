"""Operators that keep the elements and their order, and so are views wherever strides allow."""

import math

import numpy as np

from edgeinfer.generator.graph import Array, Node, Tensor, format_shape
from edgeinfer.generator.ops.formula import BOOL, FORMULAS
from edgeinfer.generator.ops.operands import distinct_axes
from edgeinfer.generator.ops.registry import folds, lowers, reads
from edgeinfer.generator.ops.source import Refusal, Source
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import copy_op
from edgeinfer.generator.plan.placement import reshaped_order
from edgeinfer.generator.view import Order, View, channels_last, dense_strides

_PICTURE_LAYERS = ("Conv", "Chain", "MaxPool2d", "IntegerMaxPool")
_MOST_STEPS_AHEAD = 4


@reads("Reshape", limits="Constant shape.")
def read_reshape(source: Source) -> Tensor:
    x, asked = source.input(0), source.integers(1, "shape")
    shape = list(asked)
    if not source.attribute("allowzero", 0):
        shape[: len(x.shape)] = (new or old for new, old in zip(asked, x.shape, strict=False))
    if shape.count(-1) == 1 and (others := -math.prod(shape)) > 0:
        shape[shape.index(-1)] = x.size // others
    if min(shape, default=0) < 0 or math.prod(shape) != x.size:
        raise Refusal(
            f"expected a shape for the {x.size} elements of {format_shape(x.shape)}, "
            f"got {list(asked)}"
        )
    return source.emit("Reshape", [x], tuple(shape))


@reads("Flatten")
def read_flatten(source: Source) -> Tensor:
    x, axis = source.input(0), source.attribute("axis", 1)
    if axis != len(x.shape):
        axis = source.axis(axis, len(x.shape))
    return source.emit("Reshape", [x], (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _axes(source: Source) -> tuple[int, ...] | None:
    if source.opset < 13:
        axes: tuple[int, ...] | None = source.attribute("axes", None)
        return axes
    return source.integers(1, "axes") if source.optional(1) else None


@reads("Squeeze", limits="Constant axes.")
def read_squeeze(source: Source) -> Tensor:
    x = source.input(0)
    ones = tuple(axis for axis, length in enumerate(x.shape) if length == 1)
    axes = distinct_axes(source, _axes(source) or ones, len(x.shape))
    if not set(axes) <= set(ones):
        raise Refusal(f"expected length 1 on the axes {list(axes)}, got {format_shape(x.shape)}")
    return source.emit(
        "Reshape", [x], tuple(n for axis, n in enumerate(x.shape) if axis not in axes)
    )


@reads("Unsqueeze", limits="Constant axes.")
def read_unsqueeze(source: Source) -> Tensor:
    x, axes = source.input(0), _axes(source)
    if axes is None:
        raise Refusal("expected axes, got none")
    shape = list(x.shape)
    for axis in sorted(distinct_axes(source, axes, len(x.shape) + len(axes))):
        shape.insert(axis, 1)
    return source.emit("Reshape", [x], tuple(shape))


@reads("Identity")
def read_identity(source: Source) -> Tensor:
    return source.input(0)


@reads("Dropout", limits="Not in training mode, unless the ratio is 0.")
def read_dropout(source: Source) -> list[Tensor]:
    x = source.input(0)
    # Inference drops nothing, whatever these say.
    source.attribute("ratio", 0.5)
    source.attribute("seed", 0)
    training = source.optional(2) and source.constant(2, "training_mode").any()
    if training and (not source.optional(1) or source.constant(1, "ratio").any()):
        raise Refusal("expected inference mode, got training_mode; export the model in eval mode")
    if not source.wants_output(1):
        return [x]
    kept = source.literal(1, BOOL if source.opset >= 10 else x.dtype)
    return [x, source.emit("Expand", [kept], x.shape)]


@folds("Reshape")
def fold_reshape(node: Node) -> Array:
    return np.reshape(node.input(0).data, node.output.shape)


@lowers("Reshape")
def lower_reshape(builder: Builder, node: Node) -> None:
    x, y = node.input(0), node.output
    source = builder.view(x)
    if view := source.reshaped(y.shape):
        builder.alias(y, view)
        return
    order = _order_of_copy(builder, source, y)
    target = builder.output(y, order)
    if target.reshaped(x.shape) is None:
        target = builder.output(y, order, dense=True)
    as_input = target.reshaped(x.shape)
    assert as_input is not None
    builder.call(node, copy_op(source, as_input), "copy", [(x, source)], [(y, target)])


def _order_of_copy(builder: Builder, source: View, y: Tensor) -> Order:
    """The layout that the readers need if one copy can give it, else one near the source's."""
    rank = len(y.shape)
    readers = {node.op for node in builder.links.readers[y]}
    if y in builder.destinations:
        return tuple(range(rank))
    if rank == 4 and _is_read_as_picture(builder, y):
        order = channels_last(rank)
        if View(source.buffer, y.dtype, y.shape, dense_strides(y.shape, order)).reshaped(
            source.shape
        ):
            return order
    if "Dense" in readers:
        return tuple(range(rank))
    return reshaped_order(source.shape, source.order, y.shape)


def _is_read_as_picture(builder: Builder, tensor: Tensor) -> bool:
    """By a layer that needs the channels last, even behind steps that keep their input's layout."""
    for _ in range(_MOST_STEPS_AHEAD):
        readers = builder.links.readers[tensor]
        layers = (
            node.attributes["layer"] if node.op == "IntegerProduct" else node for node in readers
        )
        if any(layer.op in _PICTURE_LAYERS for layer in layers):
            return True
        pointwise = (
            n for n in readers if n.op in FORMULAS or n.op in ("Elementwise", "IntegerTable")
        )
        if (step := next(pointwise, None)) is None or step.output.shape != tensor.shape:
            break
        tensor = step.output
    return False
