"""Pad. Negative amounts crop, before anything is mirrored or wrapped."""

import numpy as np

from edgeinfer.generator.graph import Array, Node, Tensor, format_shape
from edgeinfer.generator.ops.operands import choice, distinct_axes
from edgeinfer.generator.ops.registry import lowers, reads
from edgeinfer.generator.ops.remap import lower_remap
from edgeinfer.generator.ops.source import Refusal, Source
from edgeinfer.generator.plan.builder import Builder


@reads("Pad", limits="Constant pads and axes.")
def read_pad(source: Source) -> Tensor:
    x = source.input(0)
    rank = len(x.shape)
    mode = choice(source, "mode", ("constant", "reflect", "edge", "wrap"))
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
    return source.emit("Pad", inputs, shape, pads=tuple(pads), mode=mode)


def _positions(size: int, before: int, after: int, mode: str) -> Array:
    if mode == "constant":
        positions = np.arange(-before, size + after)
        return np.where((positions >= 0) & (positions < size), positions, -1)
    kept = np.arange(max(-before, 0), size + min(after, 0))
    padded: Array = np.pad(kept, (max(before, 0), max(after, 0)), mode)  # type: ignore[call-overload]
    return padded


@lowers("Pad")
def lower_pad(builder: Builder, node: Node) -> None:
    mode = node.attributes["mode"]
    tables = {
        axis: _positions(node.input(0).shape[axis], before, after, mode)
        for axis, (before, after) in enumerate(node.attributes["pads"])
        if before or after
    }
    lower_remap(builder, node, tables, node.optional(1), f"pad: {mode}")
