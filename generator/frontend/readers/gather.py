"""Gather and GatherElements."""

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.agreement import assumed
from edgeinfer.generator.frontend.readers.operands import reshape
from edgeinfer.generator.frontend.readers.slice import Span, take_ranges
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Array, Tensor, format_shape
from edgeinfer.generator.symbolic import greatest, least, varies

LIMITS = "An index that is out of range at run time gives NaN (0 for integers)."


def require_in_range(indices: Array, size: int) -> None:
    size = greatest(size)
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not -size <= index < size:
            raise Refusal(f"expected indices from {-size} to {size - 1}, got {index}")


def indexed_operands(source: Source, elementwise: bool) -> tuple[Tensor, Tensor, int]:
    x, indices = source.input(0), source.input(1)
    if not x.shape:
        raise Refusal(f"expected {x.name!r} to have at least one axis, got a scalar")
    axis = source.axis(source.attribute("axis", 0), len(x.shape))
    if indices.dtype not in (np.int32, np.int64):
        raise Refusal(f"expected int32 or int64 indices, got {indices.dtype}")
    if indices.value is not None:
        require_in_range(indices.value, x.shape[axis])
    if elementwise and len(indices.shape) == len(x.shape):
        longer = (i for i, n in enumerate(x.shape) if greatest(indices.shape[i] - n) > 0)
        indices = assumed(source, indices, {i: x.shape[i] for i in longer if i != axis})
    if elementwise and (
        len(indices.shape) != len(x.shape)
        or any(
            i != axis and greatest(length - x.shape[i]) > 0
            for i, length in enumerate(indices.shape)
        )
    ):
        raise Refusal(
            f"expected indices that fit within {format_shape(x.shape)} off axis {axis}, "
            f"got {format_shape(indices.shape)}"
        )
    return x, indices, axis


@reads("Gather", limits=LIMITS)
def read_gather(source: Source) -> Tensor:
    x, indices, axis = indexed_operands(source, elementwise=False)
    shape = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    if varies(length := x.shape[axis]):
        index = indices.value.item() if indices.value is not None and indices.size == 1 else None
        if index is not None and -least(length) <= index < least(length):
            span = Span(index + length * (index < 0), 1)
            return reshape(source, take_ranges(source, x, {axis: span}), shape)
    elif x.value is None and indices.value is not None and indices.size:
        positions = indices.value.reshape(-1) % x.shape[axis]
        step = int(positions[1] - positions[0]) if indices.size > 1 else 1
        if step and np.all(np.diff(positions) == step):
            starts, steps, sliced = [0] * len(x.shape), [1] * len(x.shape), list(x.shape)
            starts[axis], steps[axis], sliced[axis] = int(positions[0]), step, indices.size
            y = source.emit(ops.Slice(starts=tuple(starts), steps=tuple(steps)), [x], tuple(sliced))
            return reshape(source, y, shape)
    return source.emit(ops.Gather(axis), [x, indices], shape)


@reads("GatherElements", limits=LIMITS)
def read_gather_elements(source: Source) -> Tensor:
    x, indices, axis = indexed_operands(source, elementwise=True)
    return source.emit(ops.GatherElements(axis), [x, indices], indices.shape)
