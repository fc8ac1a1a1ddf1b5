"""Conv. Constant weights in one or two dimensions take the planner's fast path."""

from dataclasses import replace
from typing import Any

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import (
    float_input,
    per_channel,
    require_finite,
    reshape,
    shaped_input,
)
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.frontend.readers.window import read_filters, read_sweep, spatial_sizes
from edgeinfer.generator.graph import Shape, Tensor, format_shape
from edgeinfer.generator.ops import Function, Window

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
    y = source.emit(ops.ConvNd(window=sweep.window, groups=groups, transposed=False), [x, w], shape)
    return add_bias(source, y, bias)


def is_fast(w: Tensor, bias: Tensor | None) -> bool:
    return len(w.shape) <= 4 and w.value is not None and (bias is None or bias.value is not None)


def emit_fast(
    source: Source, inputs: list[Tensor | None], shape: Shape, window: Window, groups: int
) -> Tensor:
    """The graph's two-dimensional Conv; a signal is an image one row high."""

    def planar(shape: Shape) -> Shape:
        return (*shape[:2], 1, shape[2]) if len(shape) == 3 else shape

    operands = [tensor and reshape(source, tensor, planar(tensor.shape)) for tensor in inputs]
    y = source.emit(ops.Conv(window=window.widened(2), groups=groups), operands, planar(shape))
    return reshape(source, y, shape)


def emit_exact(source: Source, x: Tensor, w: Tensor, **attributes: Any) -> Tensor:
    """ONNX's Conv as a part of another operator, in plain float32 sums at any precision."""
    first = len(source.nodes)
    y = source.read_as("Conv", [x, w], **attributes)
    for node in source.nodes[first:]:
        if isinstance(node.op, ops.Conv):
            node.op = replace(node.op, exact=True)
    return y


def add_bias(source: Source, y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    return source.emit(Function.ADD, [y, per_channel(source, bias, len(y.shape))], y.shape)
