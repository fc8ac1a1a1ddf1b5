"""The general kernels for a sliding window, over one to three spatial axes."""

import math

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.ops import SPATIAL_AXES, Window
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.ops.lines import element_type
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Argument, Op
from edgeinfer.generator.view import View, channels_last


def sweep_op(window: Window, x: View, y: View) -> Op:
    """The kernels' description of a window that slides over `x` to give `y`."""
    added = SPATIAL_AXES - len(window.kernel)
    window = window.widened(SPATIAL_AXES)
    fields: dict[str, Argument] = {
        "batch": x.shape[0],
        "input_size": (1,) * added + x.shape[2:],
        "output_size": (1,) * added + y.shape[2:],
        "input_step": (x.strides[0], *(0,) * added, *x.strides[2:]),
        "output_step": (y.strides[0], *(0,) * added, *y.strides[2:]),
        "kernel": window.kernel,
        "stride": window.strides,
        "dilation": window.dilations,
        "pad": window.pads,
    }
    return Op("Sweep", "ei/ops/sweep.h", fields)


@lowers(ops.ConvNd)
def lower_conv_nd(builder: Builder, node: Node[ops.ConvNd]) -> None:
    x, w, y = node.input(0), node.input(1), node.output
    order = channels_last(len(x.shape))
    x_view, w_view = builder.contiguous(node, x, order), builder.dense(node, w, order)
    y_view = builder.output(y, order)
    fields: dict[str, Argument] = {
        "input": x_view,
        "weights": w_view,
        "output": y_view,
        "sweep": sweep_op(node.op.window, x_view, y_view),
        "groups": node.op.groups,
        "group_inputs": w.shape[1],
        "group_outputs": w.shape[0] // node.op.groups,
        "transposed": node.op.transposed,
    }
    swept = x if node.op.transposed else y
    builder.call(
        node,
        Op("ConvNd", "ei/ops/conv_nd.h", fields),
        "general convolution",
        [(x, x_view), (w, w_view)],
        [(y, y_view)],
        flops=2 * swept.size // swept.shape[1] * w.size,
        strides=node.op.window.strides,
    )


@lowers(ops.MaxPoolNd)
def lower_max_pool(builder: Builder, node: Node[ops.MaxPoolNd]) -> None:
    x, window = node.input(0), node.op.window
    x_view = builder.view(x)
    y_view, *index_views = [builder.output(y, x_view.order, dense=True) for y in node.outputs]
    fields: dict[str, Argument] = {
        "input": x_view,
        "output": y_view,
        "indices": index_views[0] if index_views else None,
        "sweep": sweep_op(window, x_view, y_view),
        "channels": x.shape[1],
        "input_channel_step": x_view.strides[1],
        "output_channel_step": y_view.strides[1],
        "column_major": node.op.column_major,
    }
    op = Op(f"MaxPoolNd<{element_type(x.dtype)}>", "ei/ops/max_pool_nd.h", fields)
    writes = list(zip(node.outputs, [y_view, *index_views], strict=True))
    builder.call(node, op, "general max pool", [(x, x_view)], writes, strides=window.strides)


@lowers(ops.SumPool)
def lower_sum_pool(builder: Builder, node: Node[ops.SumPool]) -> None:
    x, y, window = node.input(0), node.output, node.op.window
    order = channels_last(len(x.shape))
    x_view = builder.contiguous(node, x, order)
    y_view = builder.output(y, order)
    fields: dict[str, Argument] = {
        "input": x_view,
        "output": y_view,
        "sweep": sweep_op(window, x_view, y_view),
        "channels": x.shape[1],
        "count_pads": node.op.count_pads,
        "pad_after": (0,) * (SPATIAL_AXES - len(window.kernel)) + node.op.pads_after,
        "power": node.op.power,
    }
    builder.call(
        node,
        Op("SumPool", "ei/ops/sum_pool.h", fields),
        "Lp pool" if node.op.power else "average pool",
        [(x, x_view)],
        [(y, y_view)],
        flops=y.size * math.prod(window.kernel),
        strides=window.strides,
    )
