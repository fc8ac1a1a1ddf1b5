"""Nearest and interpolating resizes."""

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import FLOAT, Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.ops.lines import axes_op, memory_order, other_loops, split_run
from edgeinfer.generator.plan.ops.remap import lower_remap
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Argument, Op
from edgeinfer.generator.view import View


@lowers(ops.ResizeNearest)
def lower_nearest(builder: Builder, node: Node[ops.ResizeNearest]) -> None:
    tables = {axis: sampling.nearest() for axis, sampling in node.op.samplings.items()}
    lower_remap(builder, node, tables, node.optional(1), "resize: nearest")


def _sampled_axis(
    builder: Builder, node: Node[ops.Interpolate], axis: int | None, x: View, y: View
) -> Op:
    """With no axis, one position that is copied."""
    fields: dict[str, Argument] = {}
    positions, weights = np.zeros((1, 1), np.int32), np.ones((1, 1), FLOAT)
    if axis is not None:
        positions, weights = node.op.samplings[axis].weighted()
        fields = {
            "input_length": x.shape[axis],
            "output_length": y.shape[axis],
            "input_step": x.strides[axis],
            "output_step": y.strides[axis],
        }
    fields["taps"] = positions.shape[1]
    fields["positions"] = builder.weight(f"{node.output.name} positions", positions)
    fields["weights"] = builder.weight(f"{node.output.name} weights", weights)
    return Op("SampledAxis", "ei/ops/interpolate.h", fields)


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
    fields: dict[str, Argument] = {
        "input": x_view,
        "output": y_view,
        "outer": axes_op(outer),
        "rows": _sampled_axis(builder, node, rows, x_view, y_view),
        "columns": _sampled_axis(builder, node, columns, x_view, y_view),
        "width": width,
        "fill": float(node.op.fill),
    }
    builder.call(
        node,
        Op("Interpolate", "ei/ops/interpolate.h", fields),
        f"resize: {node.op.mode}",
        [(x, x_view)],
        [(y, y_view)],
        scratch_bytes=4 * width * (1 if columns is None else x.shape[columns]),
        flops=2 * y.size * sum(sampling.taps for sampling in samplings.values()),
    )
