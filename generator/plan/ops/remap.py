"""Pad, and the copy through tables of source positions that it shares with nearest Resize."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Array, Node, Tensor
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes, Loop, merged_loops
from edgeinfer.generator.plan.ops.lines import memory_order, split_run
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.view import View


@dataclass(frozen=True, kw_only=True)
class Remap(Parameters):
    header = "ei/ops/remap.h"
    typed_by = ("input",)

    input: View
    fill: View | None = None
    output: View
    axes: Axes
    width: int = 1
    tables: View
    table_start: tuple[int, ...]


def lower_remap(
    builder: Builder,
    node: Node,
    tables: Mapping[int, Array] | Mapping[int, View],
    fill: Tensor | None,
    kernel: str,
) -> None:
    """`tables` has, by axis, the input position of each output position, or -1 for `fill`.

    Those that earlier calls have written are parts of one buffer.
    """
    x, y = node.input(0), node.output
    x_view = builder.view(x)
    order = memory_order(x_view)
    y_view = builder.output(y, order)
    nest: list[Loop] = []
    starts: list[int] = []
    plain: list[int] = []
    entries: list[Array] = []
    written = None
    for axis in order:
        if axis not in tables:
            plain.append(axis)
            continue
        outer = merged_loops([x_view, y_view], plain)
        nest += [*outer, Loop(y.shape[axis], (x_view.strides[axis], y_view.strides[axis]))]
        starts += [-1] * len(outer)
        if isinstance(table := tables[axis], View):
            starts.append(table.offset)
            written = replace(table, offset=0)
        else:
            starts.append(sum(map(len, entries)))
            entries.append(table)
        plain = []
    inner, width = split_run(merged_loops([x_view, y_view], plain))
    reads = [(tensor, builder.view(tensor)) for tensor in (x, fill) if tensor]
    op = Remap(
        input=x_view,
        fill=builder.view(fill) if fill else None,
        output=y_view,
        axes=Axes.of(nest + inner),
        width=width,
        tables=written
        or builder.weight(f"{y.name} positions", np.concatenate(entries).astype(np.int32)),
        table_start=(*starts, *[-1] * len(inner)),
    )
    builder.call(node, op, kernel, reads, [(y, y_view)])


def _positions(size: int, before: int, after: int, mode: str) -> Array:
    if mode == "constant":
        positions = np.arange(-before, size + after)
        return np.where((positions >= 0) & (positions < size), positions, -1)
    kept = np.arange(max(-before, 0), size + min(after, 0))
    padded: Array = np.pad(kept, (max(before, 0), max(after, 0)), mode)  # type: ignore[call-overload]
    return padded


@lowers(ops.Pad)
def lower_pad(builder: Builder, node: Node[ops.Pad]) -> None:
    mode = node.op.mode
    tables = {
        axis: _positions(node.input(0).shape[axis], before, after, mode)
        for axis, (before, after) in enumerate(node.op.pads)
        if before or after
    }
    lower_remap(builder, node, tables, node.optional(1), f"pad: {mode}")
