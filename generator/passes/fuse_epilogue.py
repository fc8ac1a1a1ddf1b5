"""Lets a convolution or dense layer apply the residual Add and the activation that follow it."""

from dataclasses import replace
from typing import TypeGuard

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Tensor, is_a
from edgeinfer.generator.ops import Function, inputs_of, is_depthwise, is_plain
from edgeinfer.generator.passes.rewrite import absorb


def fuse_epilogue(graph: Graph) -> None:
    links = Links(graph)
    # The fused node runs where the last of its parts did, when the residual exists.
    place = {node: index for index, node in enumerate(graph.nodes)}

    def take(node: Node, reader: Node) -> None:
        absorb(node, reader)
        place[node] = place.pop(reader)

    def take_residual(node: Node[ops.Linear], last: bool) -> bool:
        reader = links.sole_reader(node.output)
        if reader is None or reader not in place or not (other := _residual(node, reader)):
            return False
        node.inputs = list(inputs_of(node)._replace(residual=other))
        node.op = replace(node.op, residual_last=last)
        take(node, reader)
        return True

    layers = [node for node in graph.nodes if is_plain(node) or _is_scaled(node)]
    # Where two layers meet in an Add, the first here gets it; a projection shortcut should not.
    for node in sorted(layers, key=lambda node: _is_shortcut(node, links)):
        added = not is_depthwise(node) and take_residual(node, last=False)
        reader = links.sole_reader(node.output)
        if is_a(reader, ops.Activation):
            node.op = replace(node.op, activation=reader.op)
            take(node, reader)
        if not added:
            take_residual(node, last=True)
    graph.nodes = sorted(place, key=place.__getitem__)


def _is_scaled(node: Node) -> TypeGuard[Node[ops.Linear]]:
    return ops.is_dynamic(node) and inputs_of(node).input_scale is not None


def _residual(node: Node, reader: Node) -> Tensor | None:
    if reader.op is not Function.ADD:
        return None
    other = reader.input(1 if reader.input(0) is node.output else 0)
    return other if other.shape == node.output.shape else None


def _is_shortcut(node: Node, links: Links) -> bool:
    return len(links.readers[node.input(0)]) > 1
