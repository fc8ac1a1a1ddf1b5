"""Layer, group, instance and local response normalisation."""

import math

from onnx import TensorProto

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    derived,
    float_input,
    over_deviation,
    require_broadcasts,
    reshape,
    shaped_input,
)
from edgeinfer.generator.frontend.readers.reduce import emit_reduce, norm_kind
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.ops import Function, spans_line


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
    y = source.emit(ops.LayerNorm(axes, epsilon), [x, *affine] if fits else [x], x.shape)
    for op, tensor in zip((Function.MUL, Function.ADD), [] if fits else affine, strict=False):
        y = source.emit(op, [y, tensor], x.shape)
    if not any(source.output_names[1:]):
        return [y]
    mean = emit_reduce(source, x, "mean", axes)
    centred = apply(source, Function.SUB, x, mean)
    variance = emit_reduce(source, apply(source, Function.MUL, centred, centred), "mean", axes)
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
    y = source.emit(ops.GroupNorm(groups, epsilon), inputs, shape)
    return reshape(source, y, x.shape)


@reads("LpNormalization", limits="Float32; p of 1 or 2.")
def read_lp_normalization(source: Source) -> Tensor:
    x = float_input(source, 0, 1)
    axis = source.axis(source.attribute("axis", -1), len(x.shape))
    norm, zero = emit_reduce(source, x, norm_kind(source), (axis,)), derived(source, "zero", 0)
    vanishes = apply(source, Function.EQUAL, norm, zero)
    return apply(source, Function.WHERE, vanishes, zero, apply(source, Function.DIV, x, norm))


@reads("LRN", limits="Float32.")
def read_lrn(source: Source) -> Tensor:
    x, size = float_input(source, 0, 2), source.attribute("size")
    if size < 1:
        raise Refusal(f"expected a size of 1 or more, got {size}")
    lrn = ops.LRN(
        before=min((size - 1) // 2, x.shape[1]),
        after=min(size // 2, x.shape[1]),
        bias=source.attribute("bias", 1.0),
        gain=source.attribute("alpha", 1e-4) / size,
        beta=source.attribute("beta", 0.75),
    )
    return source.emit(lrn, [x], x.shape)
