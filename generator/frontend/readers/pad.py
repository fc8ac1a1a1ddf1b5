"""Pad. Negative amounts crop, before anything is mirrored or wrapped."""

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import choice, distinct_axes, reshape
from edgeinfer.generator.frontend.readers.slice import Span, take_ranges
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Tensor, format_shape
from edgeinfer.generator.ops.rules import with_lengths
from edgeinfer.generator.symbolic import larger, least, smaller, varies


@reads("Pad", limits="Constant pads and axes.")
def read_pad(source: Source) -> Tensor:
    x = source.input(0)
    rank = len(x.shape)
    mode: ops.PadMode = choice(source, "mode", ("constant", "reflect", "edge", "wrap"))
    if source.opset < 11:
        listed = source.attribute("pads")
        fill = source.literal(source.attribute("value", 0.0), x.dtype)
    else:
        listed = source.sizes(1, "pads")
        fill = source.optional(2) or source.literal(0, x.dtype)
    if fill.size != 1:
        raise Refusal(f"expected one value to pad with, got {format_shape(fill.shape)}")
    named = source.integers(3, "axes") if source.optional(3) else range(rank)
    axes = distinct_axes(source, named, rank)
    if len(listed) != 2 * len(axes):
        raise Refusal(f"expected {2 * len(axes)} values in pads, got {len(listed)}")
    pads = [(0, 0)] * rank
    for index, axis in enumerate(axes):
        pads[axis] = before, after = listed[index], listed[len(axes) + index]
        size, kept = x.shape[axis], x.shape[axis] + smaller(before, 0) + smaller(after, 0)
        lacks_values = mode != "constant" and least(kept) < 1 and any(pads[axis])
        if least(before + size + after) < 0 or lacks_values:
            raise Refusal(f"expected pads that leave some of axis {axis}, got {before}, {after}")
        if before or after:
            source.reserve_table(before + size + after, axis)
    for axis, pair in enumerate(pads):
        if any(pair) and varies(x.shape[axis], *pair):
            x, pads[axis] = _joined(source, x, axis, *pair, mode, fill), (0, 0)
    if not any(map(any, pads)):
        return x
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, pads, strict=True))
    inputs = [x, fill if mode == "constant" else None]
    return source.emit(ops.Pad(pads=tuple(pads), mode=mode), inputs, shape)


def _joined(
    source: Source, x: Tensor, axis: int, before: int, after: int, mode: str, fill: Tensor
) -> Tensor:
    """An axis that varies has no table of positions, so its padding is concatenated."""
    start = larger(-before, 0)
    length = x.shape[axis] - start - larger(-after, 0)
    before, after = larger(before, 0), larger(after, 0)
    most = length - (mode == "reflect")
    if mode in ("reflect", "wrap") and min(least(most - before), least(most - after)) < 0:
        raise Refusal(f"expected axis {axis} to be longer than its padding at every size")
    if length != x.shape[axis]:
        x = take_ranges(source, x, {axis: Span(start, length)})

    def border(count: int, is_after: bool) -> Tensor:
        span = {
            "reflect": Span(length - 2 if is_after else count, count, -1),
            "wrap": Span(0 if is_after else length - count, count),
        }.get(mode, Span(length - 1 if is_after else 0, 1))
        if mode == "constant":
            values = reshape(source, fill, ())
        else:
            values = take_ranges(source, x, {axis: span})
        return source.emit(ops.Expand(), [values], with_lengths(x.shape, {axis: count}))

    parts = [x]
    parts[:0] = [border(before, False)] if before else []
    parts += [border(after, True)] if after else []
    shape = with_lengths(x.shape, {axis: before + length + after})
    return source.emit(ops.Concat(axis), parts, shape)
