"""Layer, group, instance and local response normalisation."""

import math
from dataclasses import asdict, dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes
from edgeinfer.generator.plan.ops.lines import ending_in, other_loops
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Learned, Parameters
from edgeinfer.generator.view import View, channels_last


@dataclass(frozen=True, kw_only=True)
class LayerNorm(Parameters):
    header = "ei/ops/normalize.h"

    input: View
    scale: View | None = None
    bias: View | None = None
    output: View
    lines: Axes
    length: int
    epsilon: Learned


@dataclass(frozen=True, kw_only=True)
class GroupNorm(Parameters):
    header = "ei/ops/normalize.h"
    uses_scratch = True

    input: View
    scale: View
    bias: View
    output: View
    batch: int
    groups: int
    group_channels: int
    pixels: int
    channels_last: bool
    epsilon: float


@dataclass(frozen=True, kw_only=True)
class Lrn(Parameters):
    header = "ei/ops/lrn.h"
    uses_scratch = True

    input: View
    output: View
    pixels: Axes
    channels: int
    before: int
    after: int
    bias: float
    gain: float
    beta: float


@lowers(ops.LayerNorm)
def lower_layer_norm(builder: Builder, node: Node[ops.LayerNorm]) -> None:
    x, y, axes = node.input(0), node.output, node.op.axes
    order = ending_in(builder.view(x).order, axes)
    several = len(axes) > 1
    x_view = builder.dense(node, x, order) if several else builder.contiguous(node, x, order)
    affine = {tensor: builder.dense(node, tensor) for tensor in node.inputs[1:] if tensor}
    scale, bias = node.optional(1), node.optional(2)
    y_view = builder.output(y, order, dense=several, spread=True)
    op = LayerNorm(
        input=x_view,
        scale=affine[scale] if scale else None,
        bias=affine[bias] if bias else None,
        output=y_view,
        lines=Axes.of(other_loops([x_view, y_view], axes)),
        length=math.prod(x.shape[axis] for axis in axes),
        # A normalisation that was spelt out has it from a tensor.
        epsilon=builder.learned(f"{node.name}:epsilon", node.op.epsilon),
    )
    reads = [(x, x_view), *affine.items()]
    builder.call(node, op, "layer norm", reads, [(y, y_view)], flops=8 * x.size)


@lowers(ops.GroupNorm)
def lower_group_norm(builder: Builder, node: Node[ops.GroupNorm]) -> None:
    x, y, groups = node.input(0), node.output, node.op.groups
    last = x.shape[1] > 1 and builder.view(x).is_contiguous_along(1)
    order = channels_last(len(x.shape)) if last else None
    reads = [(x, builder.dense(node, x, order))]
    reads += [(tensor, builder.dense(node, tensor)) for tensor in node.inputs[1:] if tensor]
    y_view = builder.output(y, order, dense=True)
    op = GroupNorm(
        input=reads[0][1],
        scale=reads[1][1],
        bias=reads[2][1],
        output=y_view,
        batch=x.shape[0],
        groups=groups,
        group_channels=x.shape[1] // groups,
        pixels=math.prod(x.shape[2:]),
        channels_last=last,
        epsilon=node.op.epsilon,
    )
    builder.call(
        node,
        op,
        "group norm",
        reads,
        [(y, y_view)],
        scratch_bytes=8 * x.shape[1] if last else 0,
        flops=8 * x.size,
    )


@lowers(ops.LRN)
def lower_lrn(builder: Builder, node: Node[ops.LRN]) -> None:
    x, y = node.input(0), node.output
    order = channels_last(len(x.shape))
    x_view = builder.contiguous(node, x, order)
    y_view = builder.output(y, order, spread=True)
    op = Lrn(
        input=x_view,
        output=y_view,
        pixels=Axes.of(other_loops([x_view, y_view], [1])),
        channels=x.shape[1],
        **asdict(node.op),
    )
    neighbours = node.op.before + node.op.after
    builder.call(
        node,
        op,
        "local response norm",
        [(x, x_view)],
        [(y, y_view)],
        scratch_bytes=4 * (x.shape[1] + neighbours),
        flops=x.size * (neighbours + 6),
    )
