"""What dynamic quantisation writes: a scale found at run time, and layers with int32 results."""

import math
from functools import partial, reduce
from itertools import product

import numpy as np

from edgeinfer.generator.frontend.readers.cast import cast
from edgeinfer.generator.frontend.readers.conv import emit_exact
from edgeinfer.generator.frontend.readers.fused import with_bias
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    float_input,
    require_broadcasts,
    reshape,
)
from edgeinfer.generator.frontend.readers.quantize import along_axis, quantize
from edgeinfer.generator.frontend.readers.slice import take_ranges
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.frontend.readers.window import spatial_sizes
from edgeinfer.generator.graph import BYTES, FLOAT, INT32, Tensor
from edgeinfer.generator.ops import Function

# float32 holds a sum of this many products of two differences of bytes exactly.
_EXACT_TERMS = 256
# Each part of a sum is a layer.
_MOST_TERMS = 1 << 16


@reads("DynamicQuantizeLinear")
def read_dynamic_quantize(source: Source) -> list[Tensor]:
    return quantize_by_range(source, float_input(source, 0))


def quantize_by_range(source: Source, x: Tensor) -> list[Tensor]:
    """The bytes, their scale and their zero point."""
    zero, one, steps = (source.literal(value, FLOAT) for value in (0, 1, 255))
    least = apply(source, Function.MIN, source.read_as("ReduceMin", [x], keepdims=0), zero)
    most = apply(source, Function.MAX, source.read_as("ReduceMax", [x], keepdims=0), zero)
    step = apply(source, Function.DIV, apply(source, Function.SUB, most, least), steps)
    # ONNX would divide by zero for a tensor of zeros; this is what ONNX Runtime does.
    is_flat = apply(source, Function.EQUAL, most, least)
    scale = apply(source, Function.WHERE, is_flat, one, step)
    offset = apply(source, Function.NEG, least)
    zero_point = quantize(source, offset, scale, source.literal(0, BYTES[0]))
    return [quantize(source, x, scale, zero_point), scale, zero_point]


@reads("MatMulInteger", limits="Exact, at the speed of float32.")
def read_matmul_integer(source: Source) -> Tensor:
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


@reads("ConvInteger", limits="Exact, at the speed of float32; 1 to 3 spatial axes.")
def read_conv_integer(source: Source) -> Tensor:
    x, w = _centred(source, 0, axis=None), _centred(source, 1, axis=0)
    sizes = spatial_sizes(x)
    attributes = source.attributes_among(*source.attributes)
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
