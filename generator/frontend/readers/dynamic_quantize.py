"""What dynamic quantisation writes: a scale found at run time, and layers with int32 results."""

import math
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.cast import cast
from edgeinfer.generator.frontend.readers.conv import emit_exact
from edgeinfer.generator.frontend.readers.fused import with_bias
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    float_input,
    require_broadcasts,
    reshape,
)
from edgeinfer.generator.frontend.readers.quantize import along_axis, dequantize
from edgeinfer.generator.frontend.readers.slice import take_ranges
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.frontend.readers.window import spatial_sizes
from edgeinfer.generator.graph import BYTES, FLOAT, INT32, Tensor, is_a
from edgeinfer.generator.ops import Function

# float32 holds a sum of this many products of two differences of bytes exactly.
_EXACT_TERMS = 256
# Each part of a sum is a layer.
_MOST_TERMS = 1 << 16
_LIMITS = "Exact. In float kernels unless it has constant weights and one input zero point."


@reads("DynamicQuantizeLinear")
def read_dynamic_quantize(source: Source) -> list[Tensor]:
    return quantize_by_range(source, float_input(source, 0))


def quantize_by_range(source: Source, x: Tensor) -> list[Tensor]:
    """The bytes, their scale and their zero point."""
    results = [(x.shape, BYTES[0]), ((), FLOAT), ((), BYTES[0])]
    return source.emit_many(ops.DynamicQuantize(), [x], results)


@reads("MatMulInteger", limits=_LIMITS)
def read_matmul_integer(source: Source) -> Tensor:
    if sums := _integer_layer(source, "MatMul", axis=-1):
        return sums
    a, b = _centred(source, 0, axis=-2), _centred(source, 1, axis=-1)
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0] or a.shape[-1] == 0:
        return cast(source, source.read_as("MatMul", [a, b]), INT32)
    parts = []
    for terms in _pieces(a.shape[-1]):
        left = take_ranges(source, a, {len(a.shape) - 1: terms})
        right = source.folded(take_ranges(source, b, {max(len(b.shape) - 2, 0): terms}))
        parts.append(cast(source, source.read_as("MatMul", [left, right]), INT32))
    return reduce(partial(apply, source, Function.ADD), parts)


def scaled_product(
    source: Source, operands: list[Tensor | None], a_scale: Tensor, b_scale: Tensor
) -> Tensor:
    """MatMulInteger of `operands`, in the units of floats."""
    if any(tensor and tensor.dtype not in BYTES for tensor in operands):
        raise Refusal("expected both operands and their zero points as int8 or uint8")
    sums = cast(source, source.read_as("MatMulInteger", operands), FLOAT)
    scale = apply(source, Function.MUL, a_scale, b_scale)
    scale = reshape(source, scale, ()) if scale.size == 1 else scale
    require_broadcasts(scale, "the scale", sums.shape)
    return apply(source, Function.MUL, sums, scale)


@reads("com.microsoft.MatMulIntegerToFloat", limits="As MatMulInteger.")
def read_matmul_integer_to_float(source: Source) -> Tensor:
    source.require_inputs(4, 7)
    operands = [source.input(0), source.input(1), source.optional(4), source.optional(5)]
    y = scaled_product(source, operands, float_input(source, 2), float_input(source, 3))
    return with_bias(source, y, 6)


@reads("com.microsoft.DynamicQuantizeMatMul", limits="As MatMulInteger.")
def read_dynamic_quantize_matmul(source: Source) -> Tensor:
    source.require_inputs(3, 5)
    a, scale, zero_point = quantize_by_range(source, float_input(source, 0))
    operands = [a, source.input(1), zero_point, source.optional(3)]
    return with_bias(source, scaled_product(source, operands, scale, float_input(source, 2)), 4)


@reads("ConvInteger", limits="As MatMulInteger; 1 to 3 spatial axes.")
def read_conv_integer(source: Source) -> Tensor:
    attributes = source.attributes_among(*source.attributes)
    if sums := _integer_layer(source, "Conv", axis=0, **attributes):
        return sums
    x, w = _centred(source, 0, axis=None), _centred(source, 1, axis=0)
    sizes = spatial_sizes(x)
    groups = attributes.get("group", 1)
    is_well_formed = len(w.shape) == len(x.shape) and x.shape[1] == w.shape[1] * groups
    pairs = [(x, w)]
    if is_well_formed and (terms := math.prod(w.shape[1:])) > _EXACT_TERMS:
        if terms > _MOST_TERMS:
            raise Refusal(f"expected at most {_MOST_TERMS:,} weights in a filter, got {terms:,}")
        depth, taps = w.shape[1], terms // w.shape[1]
        grouped = reshape(source, x, (x.shape[0], groups, depth, *sizes))
        pairs = []
        for channels, used in product(_pieces(depth, _EXACT_TERMS // taps), _pieces(taps)):
            shape = (x.shape[0], groups * len(channels), *sizes)
            part = reshape(source, take_ranges(source, grouped, {2: channels}), shape)
            mask = source.literal(np.isin(range(taps), used).reshape(w.shape[2:]), FLOAT)
            filters = apply(source, Function.MUL, take_ranges(source, w, {1: channels}), mask)
            pairs.append((part, source.folded(filters)))
    parts = [cast(source, emit_exact(source, *pair, **attributes), INT32) for pair in pairs]
    return reduce(partial(apply, source, Function.ADD), parts)


def _integer_layer(source: Source, op_type: str, axis: int, **attributes: Any) -> Tensor | None:
    """The float operator's nodes made over for integers, if they are one GEMM and some views.

    The weights' zero points lie along `axis`.
    """
    x, w = source.input(0), source.input(1)
    zero, w_zero = (
        source.optional(i + 2) or source.literal(0, t.dtype) for i, t in enumerate((x, w))
    )
    if x.value is not None or w.value is None or w_zero.value is None or zero.size != 1:
        return None
    if (zero.dtype, w_zero.dtype) != (x.dtype, w.dtype) or not w.shape or not w.size:
        return None
    first = len(source.nodes)
    parameters = source.literal(1, FLOAT), along_axis(source, w_zero, w, axis)
    weights = source.folded(dequantize(source, w, *parameters))
    del source.nodes[first:]
    stand_in = Tensor(x.name, x.shape, FLOAT)
    sums = source.read_as(op_type, [stand_in, weights], **attributes)
    nodes = source.nodes[first:]
    layers = [node for node in nodes if not is_a(node, *ops.VIEWS)]
    layer = layers[0] if len(layers) == 1 else None
    if not is_a(layer, ops.Linear) or ops.is_depthwise(layer) or ops.weights_obstacle(layer):
        del source.nodes[first:]
        return None
    for node in nodes:
        node.inputs = [x if tensor is stand_in else tensor for tensor in node.inputs]
        node.output.dtype = INT32 if node is layer else node.input(0).dtype
    layer.inputs = list(ops.inputs_of(layer)._replace(input_zero=zero))
    return sums


def _pieces(count: int, size: int = _EXACT_TERMS) -> list[range]:
    size = max(size, 1)
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def _centred(source: Source, index: int, axis: int | None) -> Tensor:
    """An operand less its zero point, as floats."""
    x, zero_point = source.input(index), source.optional(index + 2)
    floats = cast(source, x, FLOAT)
    if zero_point is not None:
        offset = cast(source, along_axis(source, zero_point, x, axis), FLOAT)
        floats = apply(source, Function.SUB, floats, offset)
    return source.folded(floats)
