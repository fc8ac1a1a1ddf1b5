"""The general kernels for a sliding window, over one to three spatial axes."""

import math
from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node, Shape
from edgeinfer.generator.ops import SPATIAL_AXES, Window
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.view import View, channels_last


@dataclass(frozen=True, kw_only=True)
class WindowAxis(Parameters):
    header = "ei/ops/window_nd.h"

    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0


@dataclass(frozen=True, kw_only=True)
class WindowNd(Parameters):
    header = "ei/ops/window_nd.h"

    batch: int
    input_size: Shape
    output_size: Shape
    input_step: Shape
    output_step: Shape
    axes: tuple[WindowAxis, ...]


@dataclass(frozen=True, kw_only=True)
class ConvNd(Parameters):
    header = "ei/ops/conv_nd.h"

    input: View
    weights: View
    output: View
    window: WindowNd
    groups: int = 1
    group_inputs: int
    group_outputs: int
    transposed: bool = False


@dataclass(frozen=True, kw_only=True)
class MaxPoolNd(Parameters):
    header = "ei/ops/max_pool_nd.h"
    typed_by = ("input",)

    input: View
    output: View
    indices: View | None = None
    window: WindowNd
    channels: int
    input_channel_step: int
    output_channel_step: int
    column_major: bool = False


@dataclass(frozen=True, kw_only=True)
class SumPool(Parameters):
    header = "ei/ops/sum_pool.h"
    typed_by = ("input",)

    input: View
    output: View
    window: WindowNd
    channels: int
    power: int = 0
    count_pads: bool = False
    pad_after: Shape


def _window_nd(window: Window, x: View, y: View) -> WindowNd:
    """`window` as it slides over `x` to give `y`."""
    added = SPATIAL_AXES - len(window.kernel)
    window = window.widened(SPATIAL_AXES)
    axes = zip(window.kernel, window.strides, window.dilations, window.pads, strict=True)
    return WindowNd(
        batch=x.shape[0],
        input_size=(1,) * added + x.shape[2:],
        output_size=(1,) * added + y.shape[2:],
        input_step=(x.strides[0], *(0,) * added, *x.strides[2:]),
        output_step=(y.strides[0], *(0,) * added, *y.strides[2:]),
        axes=tuple(WindowAxis(kernel=k, stride=s, dilation=d, pad=p) for k, s, d, p in axes),
    )


@lowers(ops.ConvNd)
def lower_conv_nd(builder: Builder, node: Node[ops.ConvNd]) -> None:
    x, w, y = node.input(0), node.input(1), node.output
    order = channels_last(len(x.shape))
    x_view, w_view = builder.contiguous(node, x, order), builder.dense(node, w, order)
    y_view = builder.output(y, order)
    op = ConvNd(
        input=x_view,
        weights=w_view,
        output=y_view,
        window=_window_nd(node.op.window, x_view, y_view),
        groups=node.op.groups,
        group_inputs=w.shape[1],
        group_outputs=w.shape[0] // node.op.groups,
        transposed=node.op.transposed,
    )
    swept = x if node.op.transposed else y
    builder.call(
        node,
        op,
        "general convolution",
        [(x, x_view), (w, w_view)],
        [(y, y_view)],
        flops=2 * (swept.size // swept.shape[1]) * w.size,
        strides=node.op.window.strides,
    )


@lowers(ops.MaxPoolNd)
def lower_max_pool(builder: Builder, node: Node[ops.MaxPoolNd]) -> None:
    x, window = node.input(0), node.op.window
    x_view = builder.view(x)
    y_view, *index_views = [builder.output(y, x_view.order, dense=True) for y in node.outputs]
    op = MaxPoolNd(
        input=x_view,
        output=y_view,
        indices=index_views[0] if index_views else None,
        window=_window_nd(window, x_view, y_view),
        channels=x.shape[1],
        input_channel_step=x_view.strides[1],
        output_channel_step=y_view.strides[1],
        column_major=node.op.column_major,
    )
    writes = list(zip(node.outputs, [y_view, *index_views], strict=True))
    builder.call(node, op, "general max pool", [(x, x_view)], writes, strides=window.strides)


@lowers(ops.SumPool)
def lower_sum_pool(builder: Builder, node: Node[ops.SumPool]) -> None:
    x, y, window = node.input(0), node.output, node.op.window
    order = channels_last(len(x.shape))
    x_view = builder.contiguous(node, x, order)
    y_view = builder.output(y, order)
    op = SumPool(
        input=x_view,
        output=y_view,
        window=_window_nd(window, x_view, y_view),
        channels=x.shape[1],
        count_pads=node.op.count_pads,
        pad_after=(0,) * (SPATIAL_AXES - len(window.kernel)) + node.op.pads_after,
        power=node.op.power,
    )
    builder.call(
        node,
        op,
        "Lp pool" if node.op.power else "average pool",
        [(x, x_view)],
        [(y, y_view)],
        flops=y.size * math.prod(window.kernel),
        strides=window.strides,
    )
