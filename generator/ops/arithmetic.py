"""Arithmetic on two or more operands that broadcast."""

from functools import reduce

import numpy as np

from edgeinfer.generator.graph import FLOAT, Array, Tensor, format_shape
from edgeinfer.generator.ops.cast import cast
from edgeinfer.generator.ops.formula import apply, broadcast_shape, define
from edgeinfer.generator.ops.registry import reads
from edgeinfer.generator.ops.source import Refusal, Source


def _divide(a: Array, b: Array) -> Array:
    result: Array = (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b
    return result


define("Add", np.add, "{0} + {1}", "add({0}, {1})")
define("Sub", np.subtract, "{0} - {1}", "subtract({0}, {1})")
define("Mul", np.multiply, "{0} * {1}", "multiply_integers({0}, {1})")
define("Div", _divide, "{0} / {1}", "divide({0}, {1})")
define("Max", np.maximum, "maximum({0}, {1})", "is_less({0}, {1}) ? {1} : {0}")
define("Min", np.minimum, "minimum({0}, {1})", "is_less({0}, {1}) ? {0} : {1}")
define("Mod", np.mod, "floored_remainder({0}, {1})", "floored_remainder({0}, {1})")
define("Fmod", np.fmod, "truncated_remainder({0}, {1})", "truncated_remainder({0}, {1})")
define(
    "Pow",
    np.power,
    lambda node: "power({0}, {1}[0])" if node.input(1).size == 1 else "power({0}, {1})",
    "integer_power({0}, {1})",
)
define(
    "PRelu",
    lambda x, slope: np.where(x < 0, x * slope, x),
    "{0} < Vec{{}} ? {0} * {1} : {0}",
    "is_negative({0}) ? multiply_integers({0}, {1}) : {0}",
)


@reads("Add", "Sub", "Mul", "Div")
def read_binary(source: Source) -> Tensor:
    return apply(source, source.op_type, source.input(0), source.input(1))


@reads("Sum", "Mean", "Max", "Min")
def read_variadic(source: Source) -> Tensor:
    op = "Add" if source.op_type in ("Sum", "Mean") else source.op_type
    terms = [source.input(index) for index in range(len(source.inputs))]
    result = reduce(lambda a, b: apply(source, op, a, b), terms)
    if source.op_type == "Mean":
        return apply(source, "Div", result, source.literal(len(terms), result.dtype))
    return result


@reads("Mod")
def read_mod(source: Source) -> Tensor:
    op = "Fmod" if source.attribute("fmod", 0) else "Mod"
    return apply(source, op, source.input(0), source.input(1))


@reads("Pow")
def read_pow(source: Source) -> Tensor:
    base, exponent = source.input(0), source.input(1)
    return apply(
        source, "Pow", base, cast(source, exponent, FLOAT) if base.dtype == FLOAT else exponent
    )


@reads("PRelu")
def read_prelu(source: Source) -> Tensor:
    x, slope = source.input(0), source.input(1)
    if broadcast_shape(x.shape, slope.shape) != x.shape:
        raise Refusal(
            f"expected a slope that broadcasts to {format_shape(x.shape)}, "
            f"got {format_shape(slope.shape)}"
        )
    return apply(source, "PRelu", x, slope)
