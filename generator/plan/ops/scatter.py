"""Scatter."""

from dataclasses import dataclass, replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes, Copy, copy_op
from edgeinfer.generator.plan.ops.lines import other_loops, split_run
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Code, Parameters
from edgeinfer.generator.view import View


@dataclass(frozen=True, kw_only=True)
class Scatter(Parameters):
    header = "ei/ops/scatter.h"
    typed_by = ("updates", "indices")

    start: Copy
    updates: View
    indices: View
    output: View
    merge: Code
    lines: Axes
    width: int = 1
    count: int
    update_step: int
    index_step: int
    length: int
    output_step: int


@lowers(ops.Scatter)
def lower_scatter(builder: Builder, node: Node[ops.Scatter]) -> None:
    axis = node.op.axis
    reads = [(tensor, builder.view(tensor)) for tensor in node.operands]
    x, indices, updates = (view for _, view in reads)
    y = builder.output(node.output)
    walked = [replace(y, shape=updates.shape), updates, indices.broadcast(updates.shape)]
    lines, width = split_run(other_loops(walked, [axis]), (1, 1, 0))
    op = Scatter(
        start=copy_op(x.broadcast(y.shape), y),
        updates=updates,
        indices=indices,
        output=y,
        merge=Code(f"Merge::{node.op.merge}"),
        lines=Axes.of(lines),
        width=width,
        count=updates.shape[axis],
        update_step=updates.strides[axis],
        index_step=walked[2].strides[axis],
        length=y.shape[axis],
        output_step=y.strides[axis],
    )
    builder.call(node, op, "scatter", reads, [(node.output, y)], takes_empty=True)
