"""Layer, group, instance and local response normalisation."""

import math

from onnx import TensorProto

from edgeinfer.generator.graph import Node, Shape, Tensor
from edgeinfer.generator.ops.formula import BOOL, apply
from edgeinfer.generator.ops.lines import axes_op, ending_in, other_loops
from edgeinfer.generator.ops.operands import (
    derived,
    float_input,
    over_deviation,
    require_broadcasts,
    reshape,
    shaped_input,
)
from edgeinfer.generator.ops.reduce import emit_reduce, norm_kind
from edgeinfer.generator.ops.registry import lowers, reads
from edgeinfer.generator.ops.source import Refusal, Source
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.program import Argument, Op
from edgeinfer.generator.view import channels_last

_HEADER = "ei/ops/normalize.h"


def spans_line(tensor: Tensor, shape: Shape, axes: tuple[int, ...]) -> bool:
    """Whether `tensor`, broadcast to `shape`, has a value for each place on `axes` and no more."""
    line = tuple(length if axis in axes else 1 for axis, length in enumerate(shape))
    return (1,) * (len(shape) - len(tensor.shape)) + tensor.shape == line


def _require_float_statistics(source: Source) -> None:
    if (stash_type := source.attribute("stash_type", TensorProto.FLOAT)) != TensorProto.FLOAT:
        raise Refusal(f"expected stash_type 1 (float32), got {stash_type}")


@reads("LayerNormalization", limits="Float32.")
def read_layer_norm(source: Source) -> list[Tensor]:
    x = float_input(source, 0, 1)
    _require_float_statistics(source)
    rank, epsilon = len(x.shape), source.attribute("epsilon", 1e-5)
    axes = tuple(range(source.axis(source.attribute("axis", -1), rank), rank))
    affine = [float_input(source, 1)] + ([float_input(source, 2)] if source.optional(2) else [])
    for tensor, role in zip(affine, ("scale", "bias"), strict=False):
        require_broadcasts(tensor, role, x.shape)
    fits = all(spans_line(tensor, x.shape, axes) for tensor in affine)
    y = source.emit("LayerNorm", [x, *affine] if fits else [x], x.shape, axes=axes, epsilon=epsilon)
    for op, tensor in zip(("Mul", "Add"), [] if fits else affine, strict=False):
        y = source.emit(op, [y, tensor], x.shape)
    if not any(source.output_names[1:]):
        return [y]
    mean = emit_reduce(source, x, "mean", axes)
    centred = source.emit("Sub", [x, mean], x.shape)
    variance = emit_reduce(source, source.emit("Mul", [centred, centred], x.shape), "mean", axes)
    return [y, mean, over_deviation(source, derived(source, "one", 1), variance, epsilon)]


@reads("InstanceNormalization", "GroupNormalization", limits="Float32.")
def read_group_norm(source: Source) -> Tensor:
    x = float_input(source, 0, 2)
    _require_float_statistics(source)
    groups = listed = channels = x.shape[1]
    if source.op_type == "GroupNormalization":
        groups = source.attribute("num_groups")
        if groups < 1 or channels % groups:
            raise Refusal(f"expected num_groups to divide {channels} channels, got {groups}")
        if source.opset < 21:
            listed = groups
    affine = [
        shaped_input(source, 1, "scale", (listed,)),
        shaped_input(source, 2, "bias", (listed,)),
    ]
    epsilon = source.attribute("epsilon", 1e-5)
    # With a scale and bias for each group, a group is as one long channel.
    shape = (
        x.shape if listed == channels else (x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    )
    inputs = [reshape(source, x, shape), *affine]
    y = source.emit("GroupNorm", inputs, shape, groups=groups, epsilon=epsilon)
    return reshape(source, y, x.shape)


@reads("LpNormalization", limits="Float32; p of 1 or 2.")
def read_lp_normalization(source: Source) -> Tensor:
    x = float_input(source, 0, 1)
    axis = source.axis(source.attribute("axis", -1), len(x.shape))
    norm, zero = emit_reduce(source, x, norm_kind(source), (axis,)), derived(source, "zero", 0)
    vanishes = apply(source, "Equal", norm, zero, dtype=BOOL)
    return apply(source, "Where", vanishes, zero, apply(source, "Div", x, norm), dtype=x.dtype)


@reads("LRN", limits="Float32.")
def read_lrn(source: Source) -> Tensor:
    x, size = float_input(source, 0, 2), source.attribute("size")
    if size < 1:
        raise Refusal(f"expected a size of 1 or more, got {size}")
    return source.emit(
        "LRN",
        [x],
        x.shape,
        before=min((size - 1) // 2, x.shape[1]),
        after=min(size // 2, x.shape[1]),
        bias=source.attribute("bias", 1.0),
        gain=source.attribute("alpha", 1e-4) / size,
        beta=source.attribute("beta", 0.75),
    )


@lowers("LayerNorm")
def lower_layer_norm(builder: Builder, node: Node) -> None:
    x, y, axes = node.input(0), node.output, node.attributes["axes"]
    order = ending_in(builder.view(x).order, axes)
    several = len(axes) > 1
    x_view = builder.dense(node, x, order) if several else builder.contiguous(node, x, order)
    affine = {tensor: builder.dense(node, tensor) for tensor in node.inputs[1:] if tensor}
    scale, bias = node.optional(1), node.optional(2)
    y_view = builder.output(y, order, dense=several, spread=True)
    fields: dict[str, Argument] = {
        "input": x_view,
        "scale": affine[scale] if scale else None,
        "bias": affine[bias] if bias else None,
        "output": y_view,
        "lines": axes_op(other_loops([x_view, y_view], axes)),
        "length": math.prod(x.shape[axis] for axis in axes),
        "epsilon": node.attributes["epsilon"],
    }
    op, reads = Op("LayerNorm", _HEADER, fields), [(x, x_view), *affine.items()]
    builder.call(node, op, "layer norm", reads, [(y, y_view)], flops=8 * x.size)


@lowers("GroupNorm")
def lower_group_norm(builder: Builder, node: Node) -> None:
    x, y, groups = node.input(0), node.output, node.attributes["groups"]
    last = x.shape[1] > 1 and builder.view(x).is_contiguous_along(1)
    order = channels_last(len(x.shape)) if last else None
    reads = [(x, builder.dense(node, x, order))]
    reads += [(tensor, builder.dense(node, tensor)) for tensor in node.inputs[1:] if tensor]
    y_view = builder.output(y, order, dense=True)
    fields: dict[str, Argument] = {
        "input": reads[0][1],
        "scale": reads[1][1],
        "bias": reads[2][1],
        "output": y_view,
        "batch": x.shape[0],
        "groups": groups,
        "group_channels": x.shape[1] // groups,
        "pixels": math.prod(x.shape[2:]),
        "channels_last": last,
        "epsilon": node.attributes["epsilon"],
    }
    builder.call(
        node,
        Op("GroupNorm", _HEADER, fields),
        "group norm",
        reads,
        [(y, y_view)],
        scratch_bytes=8 * x.shape[1],
        flops=8 * x.size,
    )


@lowers("LRN")
def lower_lrn(builder: Builder, node: Node) -> None:
    x, y = node.input(0), node.output
    order = channels_last(len(x.shape))
    x_view = builder.contiguous(node, x, order)
    y_view = builder.output(y, order, spread=True)
    fields: dict[str, Argument] = {
        "input": x_view,
        "output": y_view,
        "pixels": axes_op(other_loops([x_view, y_view], [1])),
        "channels": x.shape[1],
        **node.attributes,
    }
    neighbours = node.attributes["before"] + node.attributes["after"]
    builder.call(
        node,
        Op("Lrn", "ei/ops/lrn.h", fields),
        "local response norm",
        [(x, x_view)],
        [(y, y_view)],
        scratch_bytes=4 * (x.shape[1] + neighbours),
        flops=x.size * (neighbours + 6),
    )
