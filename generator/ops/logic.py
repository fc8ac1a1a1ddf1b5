"""Comparisons, logic, bit operations and selection."""

import numpy as np

from edgeinfer.generator.graph import Tensor, format_shape
from edgeinfer.generator.ops.formula import BOOL, apply, define
from edgeinfer.generator.ops.registry import reads
from edgeinfer.generator.ops.source import Refusal, Source

define("Equal", np.equal, "is_equal({0}, {1})", "is_equal({0}, {1})")
define("Less", np.less, "is_less({0}, {1})", "is_less({0}, {1})")
define("Greater", np.greater, "is_less({1}, {0})", "is_less({1}, {0})")
define("LessOrEqual", np.less_equal, "is_at_most({0}, {1})", "is_at_most({0}, {1})")
define("GreaterOrEqual", np.greater_equal, "is_at_most({1}, {0})", "is_at_most({1}, {0})")
define("And", np.logical_and, "{0} & {1}")
define("Or", np.logical_or, "{0} | {1}")
define("Xor", np.logical_xor, "{0} ^ {1}")
define("Not", np.logical_not, "~{0}")
define("IsNaN", np.isnan, "~is_equal({0}, {0})")
define("Where", np.where, "{0} ? {1} : {2}", "{0} ? {1} : {2}")
define("BitwiseAnd", np.bitwise_and, scalar="{0} & {1}")
define("BitwiseOr", np.bitwise_or, scalar="{0} | {1}")
define("BitwiseXor", np.bitwise_xor, scalar="{0} ^ {1}")
define("BitwiseNot", np.invert, scalar="static_cast<{T}>(~{0})")
define("ShiftLeft", np.left_shift, scalar="shift_left({0}, {1})")
define("ShiftRight", np.right_shift, scalar="shift_right({0}, {1})")


@reads("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
@reads("And", "Or", "Xor", "Not", "IsNaN")
def read_predicate(source: Source) -> Tensor:
    return apply(source, source.op_type, *filter(None, source.inputs), dtype=BOOL)


@reads("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
def read_bitwise(source: Source) -> Tensor:
    return apply(source, source.op_type, *filter(None, source.inputs))


@reads("BitShift")
def read_bit_shift(source: Source) -> Tensor:
    direction = source.attribute("direction")
    if direction not in ("LEFT", "RIGHT"):
        raise Refusal(f"expected the direction LEFT or RIGHT, got {direction!r}")
    return apply(source, f"Shift{direction.title()}", source.input(0), source.input(1))


@reads("IsInf")
def read_is_inf(source: Source) -> Tensor:
    x = source.input(0)
    # Nothing equals NaN.
    positive = np.inf if source.attribute("detect_positive", 1) else np.nan
    negative = -np.inf if source.attribute("detect_negative", 1) else np.nan
    tests = (
        apply(source, "Equal", x, source.literal(value, x.dtype), dtype=BOOL)
        for value in (positive, negative)
    )
    return apply(source, "Or", *tests)


@reads("Where")
def read_where(source: Source) -> Tensor:
    return apply(source, "Where", *filter(None, source.inputs), dtype=source.input(1).dtype)


@reads("Trilu")
def read_trilu(source: Source) -> Tensor:
    x = source.input(0)
    index = np.dtype(np.int64)
    k = source.optional(1) or source.literal(0, index)
    if len(x.shape) < 2 or k.size != 1 or len(k.shape) > 1:
        got = f"{format_shape(x.shape)} and {format_shape(k.shape)}"
        raise Refusal(f"expected matrices and one diagonal, got {got}")
    zero, one = source.literal(0, index), source.literal(1, index)
    rows, columns = (source.emit("Range", [zero, one], (length,)) for length in x.shape[-2:])
    diagonal = apply(source, "Add", source.emit("Reshape", [rows], (rows.size, 1)), k)
    test = "GreaterOrEqual" if source.attribute("upper", 1) else "LessOrEqual"
    kept = apply(source, test, columns, diagonal, dtype=BOOL)
    return apply(source, "Where", kept, x, source.literal(0, x.dtype), dtype=x.dtype)
