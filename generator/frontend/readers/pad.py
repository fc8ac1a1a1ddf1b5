"""Pad. Negative amounts crop, before anything is mirrored or wrapped."""

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import choice, distinct_axes
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Tensor, format_shape


@reads("Pad", limits="Constant pads and axes.")
def read_pad(source: Source) -> Tensor:
    x = source.input(0)
    rank = len(x.shape)
    mode: ops.PadMode = choice(source, "mode", ("constant", "reflect", "edge", "wrap"))
    if source.opset < 11:
        listed = source.attribute("pads")
        fill = source.literal(source.attribute("value", 0.0), x.dtype)
    else:
        listed = source.integers(1, "pads")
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
        size, kept = x.shape[axis], x.shape[axis] + min(before, 0) + min(after, 0)
        if before + size + after < 0 or (mode != "constant" and kept < 1 and any(pads[axis])):
            raise Refusal(f"expected pads that leave some of axis {axis}, got {before}, {after}")
        if before or after:
            source.reserve_table(before + size + after, axis)
    if not any(map(any, pads)):
        return x
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, pads, strict=True))
    inputs = [x, fill if mode == "constant" else None]
    return source.emit(ops.Pad(pads=tuple(pads), mode=mode), inputs, shape)
