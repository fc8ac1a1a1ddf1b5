"""Nearest and interpolating resizes."""

from dataclasses import dataclass, replace

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import FLOAT, Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes
from edgeinfer.generator.plan.ops.lines import memory_order, other_loops, split_run
from edgeinfer.generator.plan.ops.remap import lower_remap
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.view import View


@dataclass(frozen=True, kw_only=True)
class SampledAxis(Parameters):
    header = "ei/ops/interpolate.h"

    input_length: int = 1
    output_length: int = 1
    input_step: int = 0
    output_step: int = 0
    taps: int
    positions: View
    weights: View


@dataclass(frozen=True, kw_only=True)
class Interpolate(Parameters):
    header = "ei/ops/interpolate.h"
    uses_scratch = True
    typed_by = ("input",)

    input: View
    output: View
    outer: Axes
    rows: SampledAxis
    columns: SampledAxis
    width: int = 1
    fill: float = 0.0


@lowers(ops.ResizeNearest)
def lower_nearest(builder: Builder, node: Node[ops.ResizeNearest]) -> None:
    tables = {axis: sampling.nearest() for axis, sampling in node.op.samplings.items()}
    lower_remap(builder, node, tables, node.optional(1), "resize: nearest")


def _sampled_axis(
    builder: Builder, node: Node[ops.Interpolate], axis: int | None, x: View, y: View
) -> SampledAxis:
    """With no axis, one position that is copied."""
    positions, weights = np.zeros((1, 1), np.int32), np.ones((1, 1), FLOAT)
    if axis is not None:
        positions, weights = node.op.samplings[axis].weighted()
    tables = SampledAxis(
        taps=positions.shape[1],
        positions=builder.weight(f"{node.output.name} positions", positions),
        weights=builder.weight(f"{node.output.name} weights", weights),
    )
    if axis is None:
        return tables
    return replace(
        tables,
        input_length=x.shape[axis],
        output_length=y.shape[axis],
        input_step=x.strides[axis],
        output_step=y.strides[axis],
    )


@lowers(ops.Interpolate)
def lower_interpolate(builder: Builder, node: Node[ops.Interpolate]) -> None:
    x, y, samplings = node.input(0), node.output, node.op.samplings
    x_view = builder.view(x)
    order = memory_order(x_view)
    y_view = builder.output(y, order)
    outer, width = split_run(other_loops([x_view, y_view], samplings))
    axes: list[int | None] = [axis for axis in order if axis in samplings]
    if len(axes) == 1:
        axes.insert(int(width > 1), None)
    rows, columns = axes
    op = Interpolate(
        input=x_view,
        output=y_view,
        outer=Axes.of(outer),
        rows=_sampled_axis(builder, node, rows, x_view, y_view),
        columns=_sampled_axis(builder, node, columns, x_view, y_view),
        width=width,
        fill=float(node.op.fill),
    )
    builder.call(
        node,
        op,
        f"resize: {node.op.mode}",
        [(x, x_view)],
        [(y, y_view)],
        scratch_bytes=4 * width * (1 if columns is None else x.shape[columns]),
        flops=2 * y.size * sum(sampling.taps for sampling in samplings.values()),
    )
