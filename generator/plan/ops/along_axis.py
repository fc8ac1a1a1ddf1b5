"""Softmax, running sums and rankings, which work on each line along one axis."""

from dataclasses import dataclass, replace
from typing import TypeVar

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes
from edgeinfer.generator.plan.ops.lines import (
    memory_order,
    other_loops,
    split_run,
)
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.view import View


@dataclass(frozen=True, kw_only=True)
class _AlongLines(Parameters):
    """For a kernel that turns each line along an axis into one as long."""

    input: View
    output: View
    outer: Axes
    width: int = 1
    length: int
    input_step: int
    output_step: int


@dataclass(frozen=True, kw_only=True)
class CumulativeSum(_AlongLines):
    header = "ei/ops/cumulative_sum.h"
    typed_by = ("input",)

    exclusive: bool = False
    reverse: bool = False
    multiplies: bool = False


@dataclass(frozen=True, kw_only=True)
class Softmax(_AlongLines):
    header = "ei/ops/softmax.h"

    log: bool = False


@dataclass(frozen=True, kw_only=True)
class ArgBest(Parameters):
    header = "ei/ops/arg_best.h"
    typed_by = ("input",)

    input: View
    output: View
    outer: Axes
    width: int = 1
    length: int
    step: int
    largest: bool
    last: bool = False


@dataclass(frozen=True, kw_only=True)
class TopK(Parameters):
    header = "ei/ops/top_k.h"
    uses_scratch = True
    typed_by = ("input",)

    input: View
    values: View
    indices: View
    outer: Axes
    length: int
    k: int
    input_step: int
    output_step: int
    largest: bool


_Kernel = TypeVar("_Kernel", bound=_AlongLines)


def _along(kernel: type[_Kernel], x: View, y: View, axis: int) -> _Kernel:
    outer, width = split_run(other_loops([x, y], [axis]))
    return kernel(
        input=x,
        output=y,
        outer=Axes.of(outer),
        width=width,
        length=x.shape[axis],
        input_step=x.strides[axis],
        output_step=y.strides[axis],
    )


@lowers(ops.CumSum)
def lower_cumulative_sum(builder: Builder, node: Node[ops.CumSum]) -> None:
    x, y = node.input(0), node.output
    x_view = builder.view(x)
    y_view = builder.output(y, memory_order(x_view))
    op = _along(CumulativeSum, x_view, y_view, node.op.axis)
    multiplies = node.op.multiplies
    op = replace(op, exclusive=node.op.exclusive, reverse=node.op.reverse, multiplies=multiplies)
    kernel = "running product" if multiplies else "running sum"
    builder.call(node, op, kernel, [(x, x_view)], [(y, y_view)], flops=x.size)


@lowers(ops.ArgBest)
def lower_arg_best(builder: Builder, node: Node[ops.ArgBest]) -> None:
    x, y, axis = node.input(0), node.output, node.op.axis
    x_view = builder.view(x)
    y_view = builder.output(y, memory_order(x_view))
    outer, width = split_run(other_loops([x_view, y_view], [axis]))
    op = ArgBest(
        input=x_view,
        output=y_view,
        outer=Axes.of(outer),
        width=width,
        length=x.shape[axis],
        step=x_view.strides[axis],
        largest=node.op.largest,
        last=node.op.last,
    )
    kernel = "arg max" if node.op.largest else "arg min"
    builder.call(node, op, kernel, [(x, x_view)], [(y, y_view)])


@lowers(ops.TopK)
def lower_top_k(builder: Builder, node: Node[ops.TopK]) -> None:
    x, axis = node.input(0), node.op.axis
    x_view = builder.view(x)
    writes = [(y, builder.output(y, dense=True)) for y in node.outputs]
    values, indices = (view for _, view in writes)
    op = TopK(
        input=x_view,
        values=values,
        indices=indices,
        outer=Axes.of(other_loops([x_view, values], [axis])),
        length=x.shape[axis],
        k=values.shape[axis],
        input_step=x_view.strides[axis],
        output_step=values.strides[axis],
        largest=node.op.largest,
    )
    builder.call(node, op, "top k", [(x, x_view)], writes, scratch_bytes=8 * values.shape[axis])


@lowers(ops.Softmax)
def lower_softmax(builder: Builder, node: Node[ops.Softmax]) -> None:
    x, y, axis = node.input(0), node.output, node.op.axis
    x_view = builder.view(x)
    y_view = builder.output(y, memory_order(x_view))
    op = replace(_along(Softmax, x_view, y_view, axis), log=node.op.log)
    builder.call(node, op, "softmax", [(x, x_view)], [(y, y_view)], flops=4 * x.size)
