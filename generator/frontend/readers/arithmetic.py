"""Arithmetic on two or more operands that broadcast."""

from functools import reduce

from edgeinfer.generator.frontend.readers.cast import cast
from edgeinfer.generator.frontend.readers.operands import apply, broadcast_shape, function_named
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import FLOAT, Tensor, format_shape
from edgeinfer.generator.ops import Function


@reads("Add", "Sub", "Mul", "Div")
def read_binary(source: Source) -> Tensor:
    return apply(source, function_named(source.op_type), source.input(0), source.input(1))


@reads("Sum", "Mean", "Max", "Min")
def read_variadic(source: Source) -> Tensor:
    op = Function.ADD if source.op_type in ("Sum", "Mean") else function_named(source.op_type)
    terms = [source.input(index) for index in range(len(source.inputs))]
    result = reduce(lambda a, b: apply(source, op, a, b), terms)
    if source.op_type == "Mean":
        return apply(source, Function.DIV, result, source.literal(len(terms), result.dtype))
    return result


@reads("Mod")
def read_mod(source: Source) -> Tensor:
    op = Function.FMOD if source.attribute("fmod", 0) else Function.MOD
    return apply(source, op, source.input(0), source.input(1))


@reads("Pow")
def read_pow(source: Source) -> Tensor:
    base, exponent = source.input(0), source.input(1)
    if base.dtype == FLOAT:
        exponent = cast(source, exponent, FLOAT)
    return apply(source, Function.POW, base, exponent)


@reads("PRelu")
def read_prelu(source: Source) -> Tensor:
    x, slope = source.input(0), source.input(1)
    if broadcast_shape(x.shape, slope.shape) != x.shape:
        raise Refusal(
            f"expected a slope that broadcasts to {format_shape(x.shape)}, "
            f"got {format_shape(slope.shape)}"
        )
    return apply(source, Function.PRELU, x, slope)
