"""Operators whose results are as long as their data decides."""

import math

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.agreement import assumed
from edgeinfer.generator.frontend.readers.cast import cast
from edgeinfer.generator.frontend.readers.operands import flag, float_input, reshape, transpose
from edgeinfer.generator.frontend.readers.source import NeedsBound, Refusal, Source, reads
from edgeinfer.generator.graph import BOOL, FLOAT, INT64, Tensor, format_shape
from edgeinfer.generator.symbolic import Symbol, greatest

# A longer range is a mistake, such as a Clip at the largest float.
_LONGEST_DERIVED = 1 << 24


def _size(source: Source, most: int, least: int = 0) -> Symbol:
    """`most` is what the node's inputs allow. A declared bound may save memory."""
    declared = source.data_sizes.declared(source.origin)
    return source.data_sizes.new(source.origin, least, min(most, declared or most))


def _positions(source: Source, x: Tensor) -> Tensor:
    """A row of indices for each element that is not zero."""
    known, key = source.data_sizes.results, ("NonZero", x)
    if key in known and source.data_sizes.declared(source.origin) is None:
        return known[key]
    if x.size == 0:
        return source.emit(ops.Expand(), [source.literal(0, INT64)], (0, len(x.shape)))
    size = _size(source, greatest(x.size))
    mask = cast(source, x, BOOL)
    rows = source.emit(ops.NonZero(finds=size), [mask], (size.size, len(x.shape)), INT64)
    # What a branch has computed does not exist outside it.
    if not source.origin.callers:
        known[key] = rows
    return rows


@reads("NonZero", limits="No scalar.")
def read_non_zero(source: Source) -> Tensor:
    x = source.input(0)
    if x.value is not None and x.shape:
        return source.literal(np.array(x.value.nonzero()), INT64)
    if not x.shape:
        raise Refusal(f"expected {x.name!r} to have at least one axis, got a scalar")
    return transpose(source, _positions(source, x), (1, 0))


@reads("Compress", limits="A condition that is no longer than the axis.")
def read_compress(source: Source) -> Tensor:
    x, condition, named = source.input(0), source.input(1), source.attribute("axis", None)
    x = reshape(source, x, (x.size,)) if named is None else x
    axis = source.axis(named or 0, len(x.shape))
    if len(condition.shape) == 1 and greatest(condition.size - x.shape[axis]) > 0:
        condition = assumed(source, condition, {0: x.shape[axis]})
    if len(condition.shape) != 1 or greatest(condition.size - x.shape[axis]) > 0:
        raise Refusal(
            f"expected a list of at most {x.shape[axis]} conditions, "
            f"got {format_shape(condition.shape)}"
        )
    if condition.value is not None:
        indices = source.literal(condition.value.nonzero()[0], INT64)
    else:
        rows = _positions(source, condition)
        indices = reshape(source, rows, rows.shape[:1])
    return source.read_as("Gather", [x, indices], axis=axis)


@reads("NonMaxSuppression")
def read_non_max_suppression(source: Source) -> Tensor:
    boxes, scores = float_input(source, 0), float_input(source, 1)
    if len(boxes.shape) == len(scores.shape) == 3:
        scores = assumed(source, scores, {0: boxes.shape[0], 2: boxes.shape[1]})
    if len(scores.shape) != 3 or boxes.shape != (scores.shape[0], scores.shape[2], 4):
        raise Refusal(
            "expected batch x boxes x 4 and batch x classes x boxes, "
            f"got {format_shape(boxes.shape)} and {format_shape(scores.shape)}"
        )
    per_class = source.optional(2) or source.literal(0, INT64)
    max_overlap, min_score = source.optional(3) or source.literal(0, FLOAT), source.optional(4)
    for setting in filter(None, (per_class, max_overlap, min_score)):
        if setting.size != 1:
            raise Refusal(f"expected one value in {setting.name!r}, got {setting.size}")
    if max_overlap.value is not None and not 0 <= max_overlap.value.item() <= 1:
        raise Refusal(f"expected iou_threshold from 0 to 1, got {max_overlap.value.item()}")
    is_centred = flag(source, "center_point_box")
    batch, classes, count = map(greatest, scores.shape)
    most = batch * classes * int(min(count, max(source.data_sizes.extremes(per_class)[1], 0)))
    if most == 0:
        return source.emit(ops.Expand(), [source.literal(0, INT64)], (0, 3))
    size = _size(source, most)
    inputs = [boxes, scores, per_class, max_overlap, min_score]
    op = ops.NonMaxSuppression(is_centred=is_centred, finds=size)
    return source.emit(op, inputs, (size.size, 3), INT64)


def range_from_data(source: Source) -> Tensor:
    operands = start, limit, delta = [source.input(index) for index in range(3)]
    if any(tensor.size != 1 for tensor in operands):
        raise Refusal("expected one value each as start, limit and delta")
    if delta.value is not None and delta.value.item() == 0:
        raise Refusal("expected a delta other than 0")
    sizes = source.data_sizes
    key = ("Range", *(x if x.value is None else (x.dtype, x.value.item()) for x in operands))
    declared = sizes.declared(source.origin)
    if key in sizes.results and declared is None:
        return sizes.results[key]
    low, high = 0.0, math.inf
    if delta.value is not None:
        (first, last), (nearest, furthest) = sizes.extremes(start), sizes.extremes(limit)
        low, high = sorted(span / delta.value.item() for span in (nearest - last, furthest - first))
    if not high <= _LONGEST_DERIVED and declared is None:
        cause = next(each for each in (limit, start, delta) if each.value is None)
        raise NeedsBound(f"its length comes from {cause.name!r}, and has no bound", cause)
    most = math.ceil(max(high, 1)) if high <= _LONGEST_DERIVED else declared
    assert most is not None
    size = _size(source, most, math.floor(min(low, most)) if low > 0 else 0)
    values = source.emit(ops.RangeFromData(finds=size), operands, (size.size,))
    if not source.origin.callers:
        sizes.results[key] = values
    return values
