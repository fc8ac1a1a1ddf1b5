"""DFT, as dense layers: one for a short transform, and one for each factor of a long one."""

import math

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    flag,
    float_input,
    one_integer,
    reshape,
    transpose,
)
from edgeinfer.generator.frontend.readers.slice import take_ranges
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import FLOAT, Array, Tensor, format_shape
from edgeinfer.generator.ops import Function

# A matrix grows with the square of the length.
_LONGEST_WHOLE, _LARGEST_FACTOR = 512, 2048


@reads(
    "DFT",
    limits=f"Float32; constant axis and length, with no prime factor over {_LARGEST_FACTOR}.",
)
def read_dft(source: Source) -> Tensor:
    x = float_input(source, 0, 2)
    inverse, onesided, rank = flag(source, "inverse"), flag(source, "onesided"), len(x.shape)
    if source.opset < 20:
        axis = source.axis(source.attribute("axis", 1), rank)
    else:
        axis = source.axis(one_integer(source, 2, "axis") if source.optional(2) else -2, rank)
    to_real = inverse and onesided
    parts = (2,) if to_real else (1,) if onesided else (1, 2)
    if axis == rank - 1 or x.shape[-1] not in parts or x.size == 0:
        raise Refusal(
            f"expected a signal along axis {axis} and a last axis of {' or '.join(map(str, parts))}"
            f", got {format_shape(x.shape)}"
        )
    length = 2 * (x.shape[axis] - 1) if to_real else x.shape[axis]
    length = one_integer(source, 1, "dft_length") if source.optional(1) else length
    if length < 1:
        raise Refusal(f"expected a positive dft_length, got {length}")
    source.reserve_table(length, axis)
    order = (*(i for i in range(rank - 1) if i != axis), axis, rank - 1)
    x = transpose(source, x, order)
    x = _first(source, x, length // 2 + 1 if to_real else length)
    if to_real:
        # A bin stands for its mirror image too, unless it is its own.
        doubled = np.where(2 * np.arange(x.shape[-2]) % length, 2, 1)
        x = apply(source, Function.MUL, x, source.literal(doubled[:, None], FLOAT))
    bins = length // 2 + 1 if onesided and not inverse else length
    y = transform(source, x, length, bins, inverse)
    if to_real:
        y = take_ranges(source, y, {rank - 1: range(1)})
    if inverse:
        y = apply(source, Function.DIV, y, length)
    return transpose(source, y, tuple(map(order.index, range(rank))))


def transform(source: Source, x: Tensor, length: int, bins: int, inverse: bool = False) -> Tensor:
    """The first `bins` of the unscaled transform of (..., samples, parts), padded to `length`."""
    *outer, samples, parts = x.shape
    sign = 1 if inverse else -1
    rows = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    if length <= _LONGEST_WHOLE or rows == 1:
        if length > _LARGEST_FACTOR:
            raise Refusal(f"expected no prime factor over {_LARGEST_FACTOR}, got {length}")
        source.reserve_table(2 * bins * samples, len(outer))
        cos, sin = _waves(bins, samples, sign / length)
        # By bin, its part, sample and its part.
        matrix = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 3, 1)[..., :parts]
        weights = source.literal(matrix.reshape(2 * bins, -1), FLOAT)
        lines = reshape(source, x, (math.prod(outer), samples * parts))
        y = source.emit(ops.Dense(exact=True), [lines, weights], (lines.shape[0], 2 * bins))
        return reshape(source, y, (*outer, bins, 2))

    # Cooley and Tukey: down the columns, a turn of each value, and then along the rows.
    if samples < length:
        pads = ((0, 0),) * len(outer) + ((0, length - samples), (0, 0))
        padded = (*outer, length, parts)
        x = source.emit(ops.Pad(pads, "constant"), [x, source.literal(0, FLOAT)], padded)
    columns, swap = length // rows, (0, 2, 1, 3)
    y = transpose(source, reshape(source, x, (math.prod(outer), rows, columns, parts)), swap)
    y = transform(source, y, rows, rows, inverse)
    cos, sin = _waves(columns, rows, sign / length)
    crossed = take_ranges(source, y, {3: range(1, -1, -1)})
    terms = (
        apply(source, Function.MUL, tensor, source.literal(np.stack(pair, -1), FLOAT))
        for tensor, pair in ((y, (cos, cos)), (crossed, (-sin, sin)))
    )
    y = transpose(source, apply(source, Function.ADD, *terms), swap)
    y = transpose(source, transform(source, y, columns, columns, inverse), swap)
    return _first(source, reshape(source, y, (*outer, length, 2)), bins)


def _waves(rows: int, columns: int, turns: float) -> tuple[Array, Array]:
    angles = np.outer(np.arange(rows), np.arange(columns)) * (2 * np.pi * turns)
    # So that whole quarter turns give exact zeros, and a real bin stays real.
    return np.cos(angles).round(11), np.sin(angles).round(11)


def _first(source: Source, x: Tensor, count: int) -> Tensor:
    return x if x.shape[-2] <= count else take_ranges(source, x, {len(x.shape) - 2: range(count)})
