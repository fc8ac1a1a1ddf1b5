"""Reductions along any axes."""

from dataclasses import dataclass, replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import FLOAT, HALF, Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes, Loop, merged_loops
from edgeinfer.generator.plan.ops.lines import (
    memory_order,
    other_loops,
    split_run,
)
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Code, Parameters
from edgeinfer.generator.symbolic import greatest
from edgeinfer.generator.view import View

# So many lines this short, such as a spectrum's complex numbers, are worth turning into columns.
_FEW_TERMS, _MANY_RESULTS = 8, 64


@dataclass(frozen=True, kw_only=True)
class _Reduction(Parameters):
    kind: Code
    input: View
    output: View
    kept: Axes
    reduced: Axes
    length: int
    step: int


@dataclass(frozen=True, kw_only=True)
class Reduce(_Reduction):
    header = "ei/ops/reduce.h"

    width: int = 1


class MeanOfHalves(Reduce):
    pass


class ReduceExact(_Reduction):
    header = "ei/ops/reduce_exact.h"
    typed_by = ("input",)


@lowers(ops.Reduce)
def lower_reduce(builder: Builder, node: Node[ops.Reduce]) -> None:
    x, y = node.input(0), node.output
    axes, kind = node.op.axes, node.op.kind
    x_view = builder.view(x)
    terms, results = greatest(x.size), greatest(y.size)
    is_short = 0 < terms <= _FEW_TERMS * results and results >= _MANY_RESULTS
    if x.dtype == FLOAT and is_short and memory_order(x_view)[-1] in axes:
        x_view = builder.dense(node, x, (*axes, *(a for a in x_view.order if a not in axes)))
    y_view = builder.output(y, memory_order(x_view))
    kept = other_loops([x_view, y_view], axes)
    reduced = merged_loops([x_view], (axis for axis in x_view.order if axis in axes))
    *outer, line = reduced or [Loop(1, (1,))]
    op: _Reduction = {FLOAT: Reduce, HALF: MeanOfHalves}.get(x.dtype, ReduceExact)(
        kind=Code(f"Reduction::{kind}"),
        input=x_view,
        output=y_view,
        kept=Axes.of(kept),
        reduced=Axes.of(outer),
        length=line.length,
        step=line.strides[0],
    )
    if isinstance(op, Reduce):
        kept, width = split_run(kept)
        op = replace(op, kept=Axes.of(kept), width=width)
    label = f"reduce: {kind.replace('_', ' ')}"
    builder.call(node, op, label, [(x, x_view)], [(y, y_view)], takes_empty=True, flops=x.size)
