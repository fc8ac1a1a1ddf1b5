"""Operators whose results are known at build time."""

import math

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.cast import element_type
from edgeinfer.generator.frontend.readers.finding import range_from_data
from edgeinfer.generator.frontend.readers.operands import apply, first_of, reshape
from edgeinfer.generator.frontend.readers.size_arithmetic import whole_number
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import FLOAT, INT64, Tensor, format_shape
from edgeinfer.generator.ops import Function
from edgeinfer.generator.symbolic import greatest, larger

_VALUE_TYPES = {
    "value": None,
    "value_float": FLOAT,
    "value_floats": FLOAT,
    "value_int": INT64,
    "value_ints": INT64,
}


@reads("Constant", limits="No sparse or string values.")
def read_constant(source: Source) -> Tensor:
    if len(source.attributes) != 1 or not source.attributes.keys() <= _VALUE_TYPES.keys():
        got = ", ".join(source.attributes) or "none"
        raise Refusal(f"expected one of the attributes {', '.join(_VALUE_TYPES)}, got {got}")
    (name,) = source.attributes
    return Tensor.constant(name, np.asarray(source.attribute(name), _VALUE_TYPES[name]))


@reads("Shape")
def read_shape(source: Source) -> Tensor:
    axes = slice(source.attribute("start", 0), source.attribute("end", None))
    return source.literal(source.input(0).shape[axes], INT64)


@reads("Size")
def read_size(source: Source) -> Tensor:
    return source.literal(source.input(0).size, INT64)


@reads("ConstantOfShape", limits="Constant shape.")
def read_constant_of_shape(source: Source) -> Tensor:
    value = source.attribute("value", np.zeros(1, FLOAT))
    if value.size != 1:
        raise Refusal(f"expected one element as value, got {format_shape(value.shape)}")
    fill = source.literal(value.reshape(()), value.dtype)
    return source.emit(ops.Expand(), [fill], source.sizes(0, "shape"))


@reads("Range", limits="A length that comes from data may need `--bound`.")
def read_range(source: Source) -> Tensor:
    if source.input(0).dtype.itemsize == 2 and source.input(0).dtype.kind != "i":
        raise Refusal(f"expected 32 or 64 bits for a range of floats, got {source.input(0).dtype}")
    source.attribute("stash_type", 1)  # It concerns 16-bit floats alone.
    is_known = [x.value is not None or x.formulas is not None for x in map(source.input, (0, 1))]
    if not all(is_known) or source.input(2).value is None:
        return range_from_data(source)
    if source.input(0).value is None or source.input(1).value is None:
        return _varying_range(source)
    start, limit, delta = (
        source.constant(index, role).item()
        for index, role in enumerate(("start", "limit", "delta"))
    )
    if delta == 0:
        raise Refusal("expected a delta other than 0")
    steps = -((start - limit) // delta) if isinstance(delta, int) else (limit - start) / delta
    return source.emit(ops.Range(), [source.input(0), source.input(2)], (max(math.ceil(steps), 0),))


def _varying_range(source: Source) -> Tensor:
    """The start plus the first part of a constant."""
    start, dtype = source.input(0), source.input(0).dtype
    delta = source.constant(2, "delta").item()
    if delta == 0 or delta % 1 != 0:
        raise Refusal(f"expected a whole delta other than 0 for a range that varies, got {delta}")
    first, limit = (_whole_number(source, i, role) for i, role in enumerate(("start", "limit")))
    count = larger(-((first - limit) // int(delta)), 0)
    source.reserve_table(count, 0)
    steps = first_of(source, (np.arange(greatest(count)) * int(delta)).astype(dtype), count)
    return steps if first == 0 else apply(source, Function.ADD, steps, reshape(source, start, ()))


def _whole_number(source: Source, index: int, role: str) -> int:
    tensor = source.input(index)
    if tensor.formulas is not None and tensor.size == 1:
        number = whole_number(tensor)
    else:
        value = source.constant(index, role).item()
        is_whole = tensor.dtype.kind == "i" or (value % 1 == 0 and abs(value) <= 1 << 24)
        number = int(value) if is_whole else None
    if number is None:
        raise Refusal(f"expected a whole {role} for a range that varies")
    return number


@reads("EyeLike")
def read_eye_like(source: Source) -> Tensor:
    like = source.input(0)
    if len(like.shape) != 2:
        raise Refusal(f"expected a matrix, got {format_shape(like.shape)}")
    number = source.attribute("dtype", None)
    dtype = like.dtype if number is None else element_type(number)
    diagonal = source.literal(source.attribute("k", 0), INT64)
    return source.emit(ops.Eye(), [diagonal], like.shape, dtype)
