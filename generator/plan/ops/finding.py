"""Layers that find a size in their data, and tell the context of it."""

from dataclasses import dataclass
from typing import Any

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.arena import allocate
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.view import View


@dataclass(frozen=True, kw_only=True)
class _Finding(Parameters):
    output: View
    # The rows that the output has room for, and the number of the size that counts them.
    room: int
    size: int


@dataclass(frozen=True, kw_only=True)
class NonZero(_Finding):
    header = "ei/ops/non_zero.h"

    mask: View
    rank: int
    shape: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class NonMaxSuppression(_Finding):
    header = "ei/ops/non_max_suppression.h"
    uses_scratch = True

    boxes: View
    scores: View
    most_per_class: View
    max_overlap: View
    min_score: View | None = None
    batch: int
    classes: int
    count: int
    is_centred: bool = False


@dataclass(frozen=True, kw_only=True)
class RangeFromData(_Finding):
    header = "ei/ops/range_from_data.h"
    typed_by = ("output",)

    start: View
    limit: View
    step: View


def _call(
    builder: Builder,
    node: Node,
    kernel: str,
    struct: type[_Finding],
    operands: tuple[str, ...],
    scratch_bytes: int = 0,
    **fields: Any,
) -> None:
    """`operands` are the fields for the node's inputs."""
    y, symbol = node.output, node.op.finds
    assert symbol is not None
    reads = [(tensor, builder.dense(node, tensor)) for tensor in node.operands]
    fields |= dict(zip(operands, (view for _, view in reads), strict=False))
    view = allocate(y.name, y.shape, y.dtype)
    builder.alias(y, view)
    op = struct(output=view, room=symbol.most, size=len(builder.symbols), **fields)
    builder.call(
        node,
        op,
        kernel,
        reads,
        [(y, view)],
        takes_empty=True,
        scratch_bytes=scratch_bytes,
        finds=symbol,
    )
    builder.symbols.append(symbol)


@lowers(ops.NonZero)
def lower_non_zero(builder: Builder, node: Node[ops.NonZero]) -> None:
    shape = node.input(0).shape
    _call(builder, node, "non-zero", NonZero, ("mask",), rank=len(shape), shape=shape)


@lowers(ops.NonMaxSuppression)
def lower_non_max_suppression(builder: Builder, node: Node[ops.NonMaxSuppression]) -> None:
    batch, classes, count = node.input(1).shape
    _call(
        builder,
        node,
        "suppression",
        NonMaxSuppression,
        ("boxes", "scores", "most_per_class", "max_overlap", "min_score"),
        scratch_bytes=24 * count,
        batch=batch,
        classes=classes,
        count=count,
        is_centred=node.op.is_centred,
    )


@lowers(ops.RangeFromData)
def lower_range_from_data(builder: Builder, node: Node[ops.RangeFromData]) -> None:
    _call(builder, node, "range", RangeFromData, ("start", "limit", "step"))
