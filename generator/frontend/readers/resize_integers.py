"""Interpolation of integers, in ONNX Runtime's arithmetic.

ONNX does not say how to round the result, and a level that is off by one fails parity.
"""

import math
from functools import partial, reduce
from itertools import product

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.cast import cast
from edgeinfer.generator.frontend.readers.operands import apply, reshape
from edgeinfer.generator.frontend.readers.source import Refusal, Source
from edgeinfer.generator.graph import BOOL, BYTES, FLOAT, INT32, Array, Tensor
from edgeinfer.generator.ops import Function
from edgeinfer.generator.ops.sampling import Sampling

_F = np.float32
# Fraction bits of the weights: for channels-last bytes, and for antialiasing.
_COARSE_BITS, _FINE_BITS = 10, 22


def interpolate_integers(
    source: Source, x: Tensor, samplings: dict[int, Sampling], fill: float
) -> Tensor:
    method, limits = next(iter(samplings.values())).method, np.iinfo(x.dtype)
    if method.antialias:
        if x.dtype != np.uint8:
            raise Refusal(f"expected uint8 or floats for antialiasing, got {x.dtype}")
        for axis in sorted(samplings, reverse=True):
            x = _antialiased(source, x, axis, samplings[axis])
    elif method.mode == "linear":
        source.warn(
            "integers are rounded towards zero, as in ONNX Runtime, where ONNX's reference takes "
            "the nearest. Cast them to float first to lose nothing."
        )
        x = _linear(source, x, samplings)
    else:
        # ONNX Runtime has no such kernel, and ONNX's reference rounds and saturates.
        y = cast(source, x, FLOAT)
        for axis, sampling in samplings.items():
            shape = (*y.shape[:axis], sampling.count, *y.shape[axis + 1 :])
            y = source.emit(ops.Interpolate({axis: sampling}, 0.0, method.mode), [y], shape)
        y = source.emit(ops.Activation.clip(float(limits.min), float(limits.max)), [y], y.shape)
        x = cast(source, apply(source, Function.ROUND, y), x.dtype)
    for axis, sampling in samplings.items():
        if sampling.outside().any():
            outside = source.literal(_along(sampling.outside(), axis, len(x.shape)), BOOL)
            x = apply(
                source, Function.WHERE, outside, int(min(max(fill, limits.min), limits.max)), x
            )
    return x


def _along(values: Array, axis: int, rank: int) -> Array:
    return values.reshape(values.shape + (1,) * (rank - 1 - axis))


def _pick(source: Source, x: Tensor, axis: int, positions: Array) -> Tensor:
    return source.read_as("Gather", [x, source.literal(positions, INT32)], axis=axis)


def _linear(source: Source, x: Tensor, samplings: dict[int, Sampling]) -> Tensor:
    """The sum of each corner times its weight, rounded towards zero."""
    rank = len(x.shape)
    is_fixed_point = x.dtype in BYTES and rank == 4 and 1 in samplings and 3 not in samplings
    if is_fixed_point and 0 in samplings:
        raise Refusal("expected the batch to keep its size")
    dtype = INT32 if is_fixed_point else FLOAT
    # An axis that keeps its size between two that change counts too: its last pixel is halved.
    first = 1 if is_fixed_point else min(*samplings, max(rank - 2, 0))
    spatial = range(first, 3 if is_fixed_point else rank)
    source.reserve_table(
        math.prod(samplings[a].count if a in samplings else x.shape[a] for a in spatial), first
    )
    pairs = []
    for axis in spatial:
        last = x.shape[axis] - 1
        found = samplings[axis].coordinates(_F) if axis in samplings else np.arange(last + 1)
        place = found.astype(_F).clip(0, last)
        low = place.astype(np.int32)
        high, one = np.minimum(low + 1, last), 1 << _COARSE_BITS if is_fixed_point else 1
        place = (place * _F(one)).astype(dtype)
        pairs.append(
            [
                (axis, near, np.where(low == high, one / 2, abs(place - (far * one).astype(dtype))))
                for near, far in ((low, high), (high, low))
            ]
        )
    terms = []
    for corner in product(*pairs):
        picked = x
        for axis, positions, _ in corner:
            picked = _pick(source, picked, axis, positions)
        factors = (_along(weight.astype(dtype), axis, rank) for axis, _, weight in corner[::-1])
        weights = source.literal(reduce(np.multiply, factors), dtype)
        terms.append(apply(source, Function.MUL, cast(source, picked, dtype), weights))
    total = reduce(partial(apply, source, Function.ADD), terms)
    if is_fixed_point:
        total = apply(source, Function.DIV, total, 1 << 2 * _COARSE_BITS)
    return cast(source, total, x.dtype)


def _antialiased(source: Source, x: Tensor, axis: int, sampling: Sampling) -> Tensor:
    positions, weights = _filter(sampling)
    rank = len(x.shape)
    taps = cast(source, _pick(source, x, axis, positions), INT32)
    whole = np.floor(weights.astype(np.float64) * (1 << _FINE_BITS) + 0.5)
    terms = apply(source, Function.MUL, taps, source.literal(_along(whole, axis, rank), INT32))
    shape = (*x.shape[:axis], sampling.count, *x.shape[axis + 1 :])
    kept = (*shape[: axis + 1], 1, *shape[axis + 1 :])
    total = reshape(source, source.emit(ops.Reduce("sum", (axis + 1,)), [terms], kept), shape)
    for function, number in (
        (Function.ADD, 1 << _FINE_BITS - 1),
        (Function.SHIFT_RIGHT, _FINE_BITS),
        (Function.MAX, 0),
        (Function.MIN, 255),
    ):
        total = apply(source, function, total, number)
    return cast(source, total, x.dtype)


def _filter(sampling: Sampling) -> tuple[Array, Array]:
    """As Sampling.weighted, but in float32, whose last bits reach the whole weights."""
    method, last = sampling.method, sampling.size - 1
    stretch = max(_F(1) / _F(sampling.scale), _F(1))
    support = stretch * _F(1 if method.mode == "linear" else 2)
    centres = sampling.coordinates(_F).astype(_F)[:, None] + _F(0.5)
    starts = np.floor(centres - support + _F(0.5)).astype(np.int64)
    positions = starts + np.arange(sampling.taps + 1)
    distance = abs((positions.astype(_F) - centres + _F(0.5)) * (_F(1) / stretch))
    if method.mode == "linear":
        weights = np.maximum(1 - distance, 0)
    else:
        a = _F(method.cubic_a)
        near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
        far = (((distance - 5) * distance + 8) * distance - 4) * a
        weights = np.select([distance < 1, distance < 2], [near, far], _F(0))
    if method.exclude_outside:
        weights *= (positions >= 0) & (positions <= last)
    total = weights.cumsum(axis=1)[:, -1:]
    # Taps outside the image join the edge's before anything is rounded.
    first, merged = starts.clip(0, last), np.zeros_like(weights)
    rows = np.arange(sampling.count)[:, None]
    np.add.at(merged, (rows, positions.clip(0, last) - first), weights)
    merged *= 1 / np.where(total == 0, 1, total)
    return np.minimum(first + np.arange(sampling.taps + 1), last), merged
