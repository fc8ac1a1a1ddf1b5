"""GridSample."""

from dataclasses import dataclass, replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node, Shape
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes, merged_loops
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Code, Parameters
from edgeinfer.generator.view import View, channels_last

# Along each axis.
_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}


@dataclass(frozen=True, kw_only=True)
class GridSample(Parameters):
    header = "ei/ops/grid_sample.h"

    input: View
    grid: View
    output: View
    positions: Axes
    channels: int
    rank: int
    length: Shape
    step: Shape
    taps: int
    padding: Code
    align_corners: bool = False


@lowers(ops.GridSample)
def lower_grid_sample(builder: Builder, node: Node[ops.GridSample]) -> None:
    x, grid, y = node.input(0), node.input(1), node.output
    rank, mode = len(x.shape) - 2, node.op.mode
    order = channels_last(rank + 2)
    x_view = builder.contiguous(node, x, order)
    grid_view = builder.contiguous(node, grid, tuple(range(rank + 2)))
    y_view = builder.output(y, order)
    pixels = y_view.transposed(order)
    x_steps = (x_view.strides[0], *(0,) * (rank + 1))
    walked = [replace(pixels, strides=x_steps), pixels, grid_view]
    op = GridSample(
        input=x_view,
        grid=grid_view,
        output=y_view,
        positions=Axes.of(merged_loops(walked, range(rank + 1))),
        channels=x.shape[1],
        rank=rank,
        length=x.shape[:1:-1],
        step=x_view.strides[:1:-1],
        taps=_TAPS[mode],
        padding=Code(f"GridSample::Padding::{node.op.padding}"),
        align_corners=node.op.align_corners,
    )
    builder.call(
        node,
        op,
        f"grid sample: {mode}",
        [(x, x_view), (grid, grid_view)],
        [(y, y_view)],
        flops=2 * y.size * _TAPS[mode] ** rank,
    )
