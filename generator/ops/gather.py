"""Gather and GatherElements."""

from dataclasses import replace

import numpy as np

from edgeinfer.generator.graph import Array, Node, Tensor, format_shape
from edgeinfer.generator.ops.lines import axes_op, element_type, memory_order, split_run
from edgeinfer.generator.ops.operands import reshape
from edgeinfer.generator.ops.registry import folds, lowers, reads
from edgeinfer.generator.ops.source import Refusal, Source
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import merged_loops
from edgeinfer.generator.program import Argument, Op
from edgeinfer.generator.view import View

LIMITS = "An index that is out of range at run time gives NaN (0 for integers)."


def require_in_range(indices: Array, size: int) -> None:
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not -size <= index < size:
            raise Refusal(f"expected indices from {-size} to {size - 1}, got {index}")


def _operands(source: Source) -> tuple[Tensor, Tensor, int]:
    x, indices = source.input(0), source.input(1)
    if not x.shape:
        raise Refusal(f"expected {x.name!r} to have at least one axis, got a scalar")
    axis = source.axis(source.attribute("axis", 0), len(x.shape))
    if indices.dtype not in (np.int32, np.int64):
        raise Refusal(f"expected int32 or int64 indices, got {indices.dtype}")
    if indices.value is not None:
        require_in_range(indices.value, x.shape[axis])
    return x, indices, axis


@reads("Gather", limits=LIMITS)
def read_gather(source: Source) -> Tensor:
    x, indices, axis = _operands(source)
    shape = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    if x.value is None and indices.value is not None and indices.size:
        positions = indices.value.reshape(-1) % x.shape[axis]
        step = int(positions[1] - positions[0]) if indices.size > 1 else 1
        if step and np.all(np.diff(positions) == step):
            starts, steps, sliced = [0] * len(x.shape), [1] * len(x.shape), list(x.shape)
            starts[axis], steps[axis], sliced[axis] = int(positions[0]), step, indices.size
            y = source.emit("Slice", [x], tuple(sliced), starts=tuple(starts), steps=tuple(steps))
            return reshape(source, y, shape)
    return source.emit("Gather", [x, indices], shape, axis=axis)


@reads("GatherElements", limits=LIMITS)
def read_gather_elements(source: Source) -> Tensor:
    x, indices, axis = _operands(source)
    if len(indices.shape) != len(x.shape) or any(
        i != axis and length > x.shape[i] for i, length in enumerate(indices.shape)
    ):
        raise Refusal(
            f"expected indices that fit within {format_shape(x.shape)} off axis {axis}, "
            f"got {format_shape(indices.shape)}"
        )
    return source.emit("GatherElements", [x, indices], indices.shape, axis=axis)


@folds("Gather")
def fold_gather(node: Node) -> Array:
    return np.asarray(np.take(node.input(0).data, node.input(1).data, node.attributes["axis"]))


@lowers("Gather")
def lower_gather(builder: Builder, node: Node) -> None:
    x_view, index_view = builder.view(node.input(0)), builder.view(node.input(1))
    axis, added = node.attributes["axis"], len(index_view.shape)
    # The indices' axes take the place of the indexed one, in memory too.
    order: list[int] = []
    for old in memory_order(x_view):
        new = old if old < axis else old + added - 1
        order += range(axis, axis + added) if old == axis else [new]
    y_view = builder.output(node.output, tuple(order))
    before, after = x_view.strides[:axis], x_view.strides[axis + 1 :]
    x_steps = (*before, *(0,) * added, *after)
    index_steps = (0,) * len(before) + index_view.strides + (0,) * len(after)
    _call(builder, node, y_view, x_steps, index_steps)


@lowers("GatherElements")
def lower_gather_elements(builder: Builder, node: Node) -> None:
    x_view, index_view = builder.view(node.input(0)), builder.view(node.input(1))
    x_steps = list(x_view.strides)
    x_steps[node.attributes["axis"]] = 0
    _call(builder, node, builder.output(node.output), tuple(x_steps), index_view.strides)


def _call(
    builder: Builder, node: Node, y: View, x_steps: tuple[int, ...], index_steps: tuple[int, ...]
) -> None:
    """The steps are the input's and the indices' along each axis of the output."""
    x, indices = builder.view(node.input(0)), builder.view(node.input(1))
    walked = [replace(y, strides=x_steps), y, replace(y, strides=index_steps)]
    nest, width = split_run(merged_loops(walked, y.order), (1, 1, 0))
    fields: dict[str, Argument] = {
        "input": x,
        "indices": indices,
        "output": y,
        "axes": axes_op(nest),
        "width": width,
        "length": x.shape[node.attributes["axis"]],
        "step": x.strides[node.attributes["axis"]],
    }
    struct = f"Gather<{element_type(x.dtype)}, {element_type(indices.dtype)}>"
    builder.call(
        node,
        Op(struct, "ei/ops/gather.h", fields),
        "gather",
        [(node.input(0), x), (node.input(1), indices)],
        [(node.output, y)],
        dram_bytes=2 * node.output.nbytes + node.input(1).nbytes,
    )
