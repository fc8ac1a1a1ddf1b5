"""The activation, however it is spelt, that lies between a rounded tensor and all its readers."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import FLOAT, Array, Graph, Links, Node, Tensor, is_a
from edgeinfer.generator.quantise.ranges import Response


def responses(graph: Graph, tensors: Iterable[Tensor]) -> dict[str, Response]:
    """By name. Most are the identity."""
    links = Links(graph)
    return {t.name: partial(_apply, t, _activation(t, graph, links)) for t in tensors}


def _activation(root: Tensor, graph: Graph, links: Links) -> list[Node]:
    """The nodes that make one tensor of `root` alone, value by value, if nothing else reads it."""
    inner = {root}
    nodes: list[Node] = []
    for node in graph.nodes:
        if (
            not inner.isdisjoint(node.operands)
            and is_a(node, ops.Activation, ops.Function)
            and node.op.can_fold
            and node.output.dtype == FLOAT
            and all(t in inner or (t.value is not None and t.size == 1) for t in node.operands)
        ):
            nodes.append(node)
            inner.add(node.output)
    read = [t for t in inner if t in links.outputs or not set(nodes).issuperset(links.readers[t])]
    return nodes if nodes and read == [nodes[-1].output] else []


def _apply(root: Tensor, nodes: list[Node], values: Array) -> Array:
    known = {root: values}
    for node in nodes:
        operands = (known[t] if t in known else t.data.reshape(()) for t in node.operands)
        constants: list[Tensor | None] = [Tensor.constant("", each) for each in operands]
        values = known[node.output] = np.asarray(node.op.fold(replace(node, inputs=constants)))
    return values
