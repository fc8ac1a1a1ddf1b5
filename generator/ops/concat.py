"""Concat. Most of its parts are written in place (plan/placement.py); the rest are copied."""

import numpy as np

from edgeinfer.generator.graph import Array, Node, Tensor, format_shape
from edgeinfer.generator.ops.formula import operands
from edgeinfer.generator.ops.registry import folds, lowers, reads
from edgeinfer.generator.ops.source import Refusal, Source
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.view import View


@reads("Concat")
def read_concat(source: Source) -> Tensor:
    parts = [source.input(index) for index in range(len(source.inputs))]
    # An empty part adds nothing, and exporters give it any shape.
    parts = [part for part in parts if part.size] or parts
    first = parts[0].shape
    axis = source.axis(source.attribute("axis"), len(first))
    before, after = first[:axis], first[axis + 1 :]
    for part in parts:
        if (len(part.shape), part.shape[:axis], part.shape[axis + 1 :]) != (
            len(first),
            before,
            after,
        ):
            raise Refusal(
                f"expected shapes that differ only on axis {axis}, "
                f"got {format_shape(first)} and {format_shape(part.shape)}"
            )
    length = sum(part.shape[axis] for part in parts)
    return source.emit("Concat", parts, (*before, length, *after), axis=axis)


@folds("Concat")
def fold_concat(node: Node) -> Array:
    return np.concatenate([part.data for part in operands(node)], node.attributes["axis"])


@lowers("Concat")
def lower_concat(builder: Builder, node: Node) -> None:
    whole = _result(builder, node)
    builder.alias(node.output, whole)
    axis, start = node.attributes["axis"], 0
    for part in operands(node):
        slot = whole.sliced(axis, start, part.shape[axis])
        start += part.shape[axis]
        if not builder.view(part).same_elements(slot):
            builder.copy(node, part, builder.view(part), slot)


def _result(builder: Builder, node: Node) -> View:
    y = node.output
    if known := builder.placement.reserved.get(y) or builder.destinations.get(y):
        return known
    largest = max(operands(node), key=lambda part: (part.value is None, part.size))
    view = builder.view(largest)
    return builder.output(y, None if 0 in view.strides else view.order)
