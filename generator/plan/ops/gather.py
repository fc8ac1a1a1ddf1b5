"""Gather and GatherElements, and the indices of GatherND and ScatterND."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Links, Node, Tensor, is_a
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes, merged_loops
from edgeinfer.generator.plan.ops.lines import memory_order, split_run
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.symbolic import is_positive
from edgeinfer.generator.view import View


@dataclass(frozen=True, kw_only=True)
class Gather(Parameters):
    header = "ei/ops/gather.h"
    typed_by: ClassVar[tuple[str, ...]] = ("input", "indices")

    input: View
    indices: View
    output: View
    axes: Axes
    width: int = 1
    length: int
    step: int


@dataclass(frozen=True, kw_only=True)
class FlatIndex(Parameters):
    header = "ei/ops/flat_index.h"
    typed_by = ("tuples",)

    tuples: View
    output: View
    batch: int = 1
    count: int
    width: int
    lengths: tuple[int, ...]


@lowers(ops.FlatIndex)
def lower_flat_index(builder: Builder, node: Node[ops.FlatIndex]) -> None:
    tuples, y = builder.dense(node, node.input(0)), builder.output(node.output, dense=True)
    op = FlatIndex(
        tuples=tuples,
        output=y,
        batch=math.prod(y.shape[: node.op.batch]),
        count=math.prod(y.shape[node.op.batch :]),
        width=len(node.op.lengths),
        lengths=node.op.lengths,
    )
    builder.call(node, op, "flat index", [(node.input(0), tuples)], [(node.output, y)])


@lowers(ops.Gather)
def lower_gather(builder: Builder, node: Node[ops.Gather]) -> None:
    x_view, index_view = builder.view(node.input(0)), builder.view(node.input(1))
    axis, added = node.op.axis, len(index_view.shape)
    # The indices' axes take the place of the indexed one, in memory too.
    order: list[int] = []
    for old in memory_order(x_view):
        new = old if old < axis else old + added - 1
        order += range(axis, axis + added) if old == axis else [new]
    y_view = builder.output(node.output, tuple(order))
    before, after = x_view.strides[:axis], x_view.strides[axis + 1 :]
    x_steps = (*before, *(0,) * added, *after)
    index_steps = (0,) * len(before) + index_view.strides + (0,) * len(after)
    _call(builder, node, axis, y_view, x_steps, index_steps)
    # A language model reads its attention mask so, which nothing else ties to the cache's length.
    if (last := _last_of_range(builder.links, node.input(1))) is not None:
        length = x_view.shape[axis]
        violation = is_positive(last + 1 - length) * is_positive(node.output.size)
        builder.require_zero(node, violation, f"{length} to be at least {last + 1}")


def _last_of_range(links: Links, indices: Tensor) -> int | None:
    """The greatest index, if they count upwards from a known start as far as a size that varies."""
    node = links.writer.get(indices)
    if is_a(node, ops.Reshape, ops.Transpose, ops.Assume):
        return _last_of_range(links, node.input(0))
    if node and node.op is ops.Function.ADD:
        for counted, added in (node.operands, node.operands[::-1]):
            number = added.formulas if added.value is None else added.value
            if number is not None and added.size == 1:
                last = _last_of_range(links, counted)
                return None if last is None else last + number.item()
    if is_a(node, ops.Slice) and indices.varies and node.op.steps == (1,):
        table = node.input(0).value
        if table is not None and np.array_equal(table, np.arange(len(table))):
            return node.op.starts[0] + indices.size - 1
    return None


@lowers(ops.GatherElements)
def lower_gather_elements(builder: Builder, node: Node[ops.GatherElements]) -> None:
    x_view, index_view = builder.view(node.input(0)), builder.view(node.input(1))
    x_steps = list(x_view.strides)
    x_steps[node.op.axis] = 0
    _call(
        builder, node, node.op.axis, builder.output(node.output), tuple(x_steps), index_view.strides
    )


def _call(
    builder: Builder,
    node: Node,
    axis: int,
    y: View,
    x_steps: tuple[int, ...],
    index_steps: tuple[int, ...],
) -> None:
    """The steps are the input's and the indices' along each axis of the output."""
    x, indices = builder.view(node.input(0)), builder.view(node.input(1))
    walked = [replace(y, strides=x_steps), y, replace(y, strides=index_steps)]
    nest, width = split_run(merged_loops(walked, y.order), (1, 1, 0))
    op = Gather(
        input=x,
        indices=indices,
        output=y,
        axes=Axes.of(nest),
        width=width,
        length=x.shape[axis],
        step=x.strides[axis],
    )
    builder.call(
        node,
        op,
        "gather",
        [(node.input(0), x), (node.input(1), indices)],
        [(node.output, y)],
        takes_empty=True,
        dram_bytes=2 * node.output.nbytes + node.input(1).nbytes,
    )
