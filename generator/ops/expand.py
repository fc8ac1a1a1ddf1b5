"""Operators that repeat elements."""

import numpy as np

from edgeinfer.generator.graph import Array, Node, Tensor, format_shape
from edgeinfer.generator.ops.formula import FORMULAS, broadcast_shape
from edgeinfer.generator.ops.operands import reshape
from edgeinfer.generator.ops.registry import folds, lowers, reads
from edgeinfer.generator.ops.source import Refusal, Source
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import copy_op
from edgeinfer.generator.view import View


@reads("Expand", limits="Constant shape.")
def read_expand(source: Source) -> Tensor:
    x = source.input(0)
    shape = broadcast_shape(x.shape, source.integers(1, "shape"))
    return x if shape == x.shape else source.emit("Expand", [x], shape)


@reads("Tile", limits="Constant repeats.")
def read_tile(source: Source) -> Tensor:
    x, repeats = source.input(0), source.integers(1, "repeats")
    if len(repeats) != len(x.shape) or min(repeats, default=0) < 0:
        raise Refusal(
            f"expected a count for each axis of {format_shape(x.shape)}, got {list(repeats)}"
        )
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = reshape(source, x, tuple(n for length in x.shape for n in (1, length)))
    tiles = source.emit("Expand", [spaced], tuple(n for pair in pairs for n in pair))
    return reshape(source, tiles, tuple(count * length for count, length in pairs))


@folds("Expand")
def fold_expand(node: Node) -> Array:
    return np.broadcast_to(node.input(0).data, node.output.shape)


@lowers("Expand")
def lower_expand(builder: Builder, node: Node) -> None:
    source = builder.view(node.input(0))
    expanded = source.broadcast(node.output.shape)
    added = len(expanded.shape) - len(source.shape)
    alias_or_copy(builder, node, expanded, (*range(added), *(a + added for a in source.order)))


def alias_or_copy(builder: Builder, node: Node, view: View, order: tuple[int, ...]) -> None:
    """Strides of zero or less go only to readers that take any stride at full speed."""
    x, y = node.input(0), node.output
    readers = {reader.op for reader in builder.links.readers[y]}
    forwards = all(s > 0 or n == 1 for n, s in zip(view.shape, view.strides, strict=True))
    if forwards or all(op in FORMULAS or op in ("Elementwise", "Concat") for op in readers):
        builder.alias(y, view)
    else:
        target = builder.output(y, order)
        builder.call(node, copy_op(view, target), "copy", [(x, builder.view(x))], [(y, target)])
