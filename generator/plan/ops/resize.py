"""Nearest and interpolating resizes."""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import FLOAT, INT32, Node, Tensor
from edgeinfer.generator.ops.sampling import Sampling
from edgeinfer.generator.plan.arena import allocate
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes
from edgeinfer.generator.plan.ops.lines import memory_order, other_loops, split_run
from edgeinfer.generator.plan.ops.remap import lower_remap
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Code, Parameters
from edgeinfer.generator.symbolic import greatest, least, varies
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


@dataclass(frozen=True, kw_only=True)
class SamplePositions(Parameters):
    header = "ei/ops/sample_positions.h"

    positions: View
    weights: View | None = None
    input_length: int
    output_length: int
    scale_times: float
    scale_over: float
    transform: Code
    rounding: Code


def _find_positions(
    builder: Builder, node: Node, sampling: Sampling, positions: View, weights: View | None = None
) -> None:
    """At run time, for an axis that varies."""
    times, over = (sampling.scale, 1) if sampling.scale else (sampling.count, sampling.size)
    op = SamplePositions(
        positions=positions,
        weights=weights,
        input_length=sampling.size,
        output_length=sampling.count,
        scale_times=times,
        scale_over=over,
        transform=Code(f"Transform::{sampling.method.transform}"),
        rounding=Code(f"NearestMode::{sampling.method.rounding}"),
    )
    tables = filter(None, (positions, weights))
    writes = [(Tensor(view.buffer.name, view.shape, view.dtype), view) for view in tables]
    call = builder.call(node, op, "resize: positions", [], writes)
    if least(sampling.size) < 1:
        call.conditions += (sampling.size,)


@lowers(ops.ResizeNearest)
def lower_nearest(builder: Builder, node: Node[ops.ResizeNearest]) -> None:
    samplings = node.op.samplings
    if any(varies(each.size, each.count) for each in samplings.values()):
        counts = [greatest(each.count) for each in samplings.values()]
        whole = allocate(f"{node.output.name} positions", (sum(counts),), INT32)
        starts = dict(zip(samplings, accumulate(counts, initial=0), strict=False))
        parts = {
            axis: whole.sliced(0, starts[axis], each.count) for axis, each in samplings.items()
        }
        for axis, sampling in samplings.items():
            _find_positions(builder, node, sampling, parts[axis])
        return lower_remap(builder, node, parts, None, "resize: nearest")
    tables = {axis: sampling.nearest() for axis, sampling in node.op.samplings.items()}
    lower_remap(builder, node, tables, node.optional(1), "resize: nearest")


def _sampled_axis(
    builder: Builder, node: Node[ops.Interpolate], axis: int | None, x: View, y: View
) -> SampledAxis:
    """With no axis, one position that is copied."""
    names = f"{node.output.name} positions", f"{node.output.name} weights"
    sampling = None if axis is None else node.op.samplings[axis]
    if sampling and varies(sampling.size, sampling.count):
        shape = sampling.count, sampling.taps
        positions, weights = allocate(names[0], shape, INT32), allocate(names[1], shape, FLOAT)
        _find_positions(builder, node, sampling, positions, weights)
    else:
        values = (
            sampling.weighted() if sampling else (np.zeros((1, 1), INT32), np.ones((1, 1), FLOAT))
        )
        positions, weights = map(builder.weight, names, values)
    tables = SampledAxis(taps=positions.shape[1], positions=positions, weights=weights)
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
        axes.insert(int(width != 1), None)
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
