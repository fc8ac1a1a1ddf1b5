"""What dynamic quantisation writes: a scale found at run time, and products with int32 results."""

from functools import partial, reduce

from edgeinfer.generator.graph import BYTES, FLOAT, Tensor
from edgeinfer.generator.ops.cast import cast
from edgeinfer.generator.ops.formula import BOOL, apply
from edgeinfer.generator.ops.operands import float_input
from edgeinfer.generator.ops.quantize import INT32, along_axis, quantize
from edgeinfer.generator.ops.registry import reads
from edgeinfer.generator.ops.slice import take_ranges
from edgeinfer.generator.ops.source import Source

# float32 holds a sum of this many products of two differences of bytes exactly.
_EXACT_TERMS = 256


@reads("DynamicQuantizeLinear")
def read_dynamic_quantize(source: Source) -> list[Tensor]:
    x = float_input(source, 0)
    zero, one, steps = (source.literal(value, FLOAT) for value in (0, 1, 255))
    least = apply(source, "Min", source.read_as("ReduceMin", [x], keepdims=0), zero)
    most = apply(source, "Max", source.read_as("ReduceMax", [x], keepdims=0), zero)
    step = apply(source, "Div", apply(source, "Sub", most, least), steps)
    # ONNX would divide by zero for a tensor of zeros; this is what ONNX Runtime does.
    is_flat = apply(source, "Equal", most, least, dtype=BOOL)
    scale = apply(source, "Where", is_flat, one, step, dtype=FLOAT)
    zero_point = quantize(source, apply(source, "Neg", least), scale, source.literal(0, BYTES[0]))
    return [quantize(source, x, scale, zero_point), scale, zero_point]


@reads("MatMulInteger", limits="Exact, at the speed of float32.")
def read_matmul_integer(source: Source) -> Tensor:
    a, b = _centred(source, 0, axis=-2), _centred(source, 1, axis=-1)
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0] or a.shape[-1] == 0:
        return cast(source, source.read_as("MatMul", [a, b]), INT32)
    depth, parts = a.shape[-1], []
    for start in range(0, depth, _EXACT_TERMS):
        terms = range(start, min(start + _EXACT_TERMS, depth))
        left = take_ranges(source, a, {len(a.shape) - 1: terms})
        right = source.folded(take_ranges(source, b, {max(len(b.shape) - 2, 0): terms}))
        parts.append(cast(source, source.read_as("MatMul", [left, right]), INT32))
    return reduce(partial(apply, source, "Add"), parts)


def _centred(source: Source, index: int, axis: int) -> Tensor:
    """An operand less its zero point, as floats."""
    x, zero_point = source.input(index), source.optional(index + 2)
    floats = cast(source, x, FLOAT)
    if zero_point is not None:
        offset = cast(source, along_axis(source, zero_point, x, axis), FLOAT)
        floats = apply(source, "Sub", floats, offset)
    return source.folded(floats)
