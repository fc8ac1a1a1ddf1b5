"""How kernels that work along some axes of a strided view walk the others (ei/ops/axes.h)."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from edgeinfer.generator.graph import DType, Node, Tensor
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.program import Op
from edgeinfer.generator.view import Order, View

MAX_AXES = 6


@dataclass(frozen=True)
class Loop:
    length: int
    # The stride in each operand.
    steps: tuple[int, ...]


def loops(views: Sequence[View], axes: Iterable[int]) -> list[Loop]:
    """Loops over `axes`, outermost first, merged wherever every view allows it."""
    merged: list[Loop] = []
    for axis in axes:
        length = views[0].shape[axis]
        steps = tuple(view.strides[axis] for view in views)
        if merged and merged[-1].steps == tuple(step * length for step in steps):
            merged[-1] = Loop(merged[-1].length * length, steps)
        elif length != 1:
            merged.append(Loop(length, steps))
    return merged


def other_loops(views: Sequence[View], axes: Collection[int]) -> list[Loop]:
    """Loops over all but `axes`, in the first view's memory order."""
    return loops(views, (axis for axis in views[0].order if axis not in axes))


def split_run(nest: list[Loop]) -> tuple[list[Loop], int]:
    """The outer loops, and the length of the innermost if it is contiguous in every operand."""
    if nest and set(nest[-1].steps) == {1}:
        return nest[:-1], nest[-1].length
    return nest, 1


def axes_op(nest: Sequence[Loop]) -> Op:
    assert len(nest) <= MAX_AXES
    columns = zip(*(loop.steps for loop in nest), strict=True)
    steps = dict(zip(("first", "second", "third"), columns, strict=False))
    lengths = {"length": tuple(loop.length for loop in nest)} if nest else {}
    return Op("Axes", "ei/ops/axes.h", {"rank": len(nest), **lengths, **steps})


def walkable(builder: Builder, node: Node, tensor: Tensor) -> View:
    """`tensor` where it lies, or a dense copy if it has more axes than a kernel can walk."""
    if sum(length != 1 for length in tensor.shape) > MAX_AXES:
        return builder.dense(node, tensor)
    return builder.view(tensor)


def output_like(builder: Builder, tensor: Tensor, view: View) -> View:
    """Where to write a result that has the axes of `view`, laid out as `view` is."""
    return builder.output(tensor, memory_order(view), dense=len(view.shape) > MAX_AXES)


def memory_order(view: View) -> Order:
    """As View.order, but ending in a real axis: that is the one whose stride must be one."""
    long = [axis for axis in view.order if view.shape[axis] != 1]
    if not long or view.order[-1] == long[-1]:
        return view.order
    return (*(axis for axis in view.order if axis != long[-1]), long[-1])


def element_type(dtype: DType) -> str:
    named = {"float32": "float", "float64": "double", "bool": "bool"}
    return named.get(dtype.name, f"std::{dtype.name}_t")
