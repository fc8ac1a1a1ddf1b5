"""Comparisons, logic, bit operations and selection."""

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import apply, counting, function_named
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Tensor, format_shape
from edgeinfer.generator.ops import Function


@reads("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
@reads("And", "Or", "Xor", "Not", "IsNaN")
@reads("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "Where")
def read_function(source: Source) -> Tensor:
    return apply(source, function_named(source.op_type), *filter(None, source.inputs))


@reads("BitShift")
def read_bit_shift(source: Source) -> Tensor:
    direction = source.attribute("direction")
    if direction not in ("LEFT", "RIGHT"):
        raise Refusal(f"expected the direction LEFT or RIGHT, got {direction!r}")
    return apply(source, function_named(f"Shift{direction}"), source.input(0), source.input(1))


@reads("IsInf")
def read_is_inf(source: Source) -> Tensor:
    x = source.input(0)
    # Nothing equals NaN.
    positive = np.inf if source.attribute("detect_positive", 1) else np.nan
    negative = -np.inf if source.attribute("detect_negative", 1) else np.nan
    tests = (
        apply(source, Function.EQUAL, x, source.literal(value, x.dtype))
        for value in (positive, negative)
    )
    return apply(source, Function.OR, *tests)


@reads("Trilu")
def read_trilu(source: Source) -> Tensor:
    x = source.input(0)
    index = np.dtype(np.int64)
    k = source.optional(1) or source.literal(0, index)
    if len(x.shape) < 2 or k.size != 1 or len(k.shape) > 1:
        got = f"{format_shape(x.shape)} and {format_shape(k.shape)}"
        raise Refusal(f"expected matrices and one diagonal, got {got}")
    rows, columns = (counting(source, length, 0, 1) for length in x.shape[-2:])
    diagonal = apply(source, Function.ADD, source.emit(ops.Reshape(), [rows], (rows.size, 1)), k)
    test = Function.GREATER_OR_EQUAL if source.attribute("upper", 1) else Function.LESS_OR_EQUAL
    kept = apply(source, test, columns, diagonal)
    return apply(source, Function.WHERE, kept, x, source.literal(0, x.dtype))
