"""Conv. Constant weights in one or two dimensions take the planner's fast path."""

from typing import Any

from edgeinfer.generator.attributes import Window
from edgeinfer.generator.graph import Node, Shape, Tensor, format_shape
from edgeinfer.generator.ops.operands import (
    float_input,
    per_channel,
    require_finite,
    reshape,
    shaped_input,
)
from edgeinfer.generator.ops.registry import lowers, reads
from edgeinfer.generator.ops.source import Refusal, Source
from edgeinfer.generator.ops.window import (
    read_filters,
    read_sweep,
    spatial_sizes,
    sweep_op,
    widened,
)
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.program import Op
from edgeinfer.generator.view import channels_last

LIMITS = "Float32; 1 to 3 spatial axes; finite weights."


@reads("Conv", limits=LIMITS)
def read_conv(source: Source) -> Tensor:
    x = float_input(source, 0)
    sizes = spatial_sizes(x)
    w, groups = read_filters(source, x)
    if x.shape[1] != w.shape[1] * groups:
        raise Refusal(
            f"expected {w.shape[1] * groups} input channels for weights of shape "
            f"{format_shape(w.shape)} and group {groups}, got {x.shape[1]}"
        )
    bias = shaped_input(source, 2, "bias", w.shape[:1]) if source.optional(2) else None
    require_finite(w, bias)
    sweep = read_sweep(source, sizes, w.shape[2:])
    shape = (x.shape[0], w.shape[0], *sweep.sizes)
    if is_fast(w, bias):
        return emit_fast(source, [x, w, bias], shape, sweep.window, groups)
    y = source.emit("ConvNd", [x, w], shape, window=sweep.window, groups=groups, transposed=False)
    return add_bias(source, y, bias)


def is_fast(w: Tensor, bias: Tensor | None) -> bool:
    return len(w.shape) <= 4 and w.value is not None and (bias is None or bias.value is not None)


def emit_fast(
    source: Source, inputs: list[Tensor | None], shape: Shape, window: Window, groups: int
) -> Tensor:
    """The graph's two-dimensional Conv; a signal is a picture one row high."""

    def planar(shape: Shape) -> Shape:
        return (*shape[:2], 1, shape[2]) if len(shape) == 3 else shape

    operands = [tensor and reshape(source, tensor, planar(tensor.shape)) for tensor in inputs]
    y = source.emit("Conv", operands, planar(shape), window=widened(window, 2), groups=groups)
    return reshape(source, y, shape)


def emit_exact(source: Source, x: Tensor, w: Tensor, **attributes: Any) -> Tensor:
    """ONNX's Conv as a part of another operator, in plain float32 sums at any precision."""
    first = len(source.nodes)
    y = source.read_as("Conv", [x, w], **attributes)
    for node in source.nodes[first:]:
        if node.op == "Conv":
            node.attributes["exact"] = True
    return y


def add_bias(source: Source, y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    return source.emit("Add", [y, per_channel(source, bias, len(y.shape))], y.shape)


@lowers("ConvNd")
def lower_conv_nd(builder: Builder, node: Node) -> None:
    """Weights are (output, input, ...) here, for a transposed convolution too."""
    x, w, y = node.input(0), node.input(1), node.output
    order = channels_last(len(x.shape))
    x_view, w_view = builder.contiguous(node, x, order), builder.dense(node, w, order)
    y_view = builder.output(y, order)
    fields = {
        "input": x_view,
        "weights": w_view,
        "output": y_view,
        "sweep": sweep_op(node.attributes["window"], x_view, y_view),
        "groups": node.attributes["groups"],
        "group_inputs": w.shape[1],
        "group_outputs": w.shape[0] // node.attributes["groups"],
        "transposed": node.attributes["transposed"],
    }
    swept = x if node.attributes["transposed"] else y
    builder.call(
        node,
        Op("ConvNd", "ei/ops/conv_nd.h", fields),
        "general convolution",
        [(x, x_view), (w, w_view)],
        [(y, y_view)],
        flops=2 * swept.size // swept.shape[1] * w.size,
        strides=node.attributes["window"].strides,
    )
