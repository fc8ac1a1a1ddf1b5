"""Operators that draw random numbers. The context's seed takes the place of their own."""

import zlib

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.cast import cast, element_type
from edgeinfer.generator.frontend.readers.operands import apply
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import FLOAT, INT64, DType, Shape, Tensor
from edgeinfer.generator.ops import Function

_LIMITS = "The context's seed replaces `seed`. Not in a branch, loop or function."


def _noise(source: Source, shape: Shape, is_normal: bool) -> Tensor:
    source.attribute("seed", 0.0)
    if source.origin.callers:
        raise Refusal("expected it outside branches, loops and functions")
    stream = source.literal(zlib.crc32(source.output_names[0].encode()), INT64)
    return source.emit(ops.Noise(is_normal), [stream], shape, FLOAT)


def _result_type(source: Source) -> DType:
    number = source.attribute("dtype", None)
    default = source.input(0).dtype if source.inputs else FLOAT
    return default if number is None else element_type(number)


@reads("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", limits=_LIMITS)
def read_random(source: Source) -> Tensor:
    shape = source.input(0).shape if source.inputs else source.attribute("shape")
    dtype, is_normal = _result_type(source), "Normal" in source.op_type
    if dtype.kind != "f":
        raise Refusal(f"expected a result of floats, got {dtype}")
    if is_normal:
        offset, scale = source.attribute("mean", 0.0), source.attribute("scale", 1.0)
    else:
        offset = source.attribute("low", 0.0)
        scale = source.attribute("high", 1.0) - offset
    y = _noise(source, shape, is_normal)
    y = y if scale == 1 else apply(source, Function.MUL, y, scale)
    return cast(source, y if offset == 0 else apply(source, Function.ADD, y, offset), dtype)


@reads("Bernoulli", limits=_LIMITS)
def read_bernoulli(source: Source) -> Tensor:
    chance = cast(source, source.input(0), FLOAT)
    is_one = apply(source, Function.LESS, _noise(source, chance.shape, False), chance)
    return cast(source, is_one, _result_type(source))
