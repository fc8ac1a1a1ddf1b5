"""Edits to a graph that several passes make."""

from collections.abc import Iterable, Mapping

from edgeinfer.generator.graph import Graph, Node, Origin, Tensor, drop_dead_nodes


def replace_nodes(graph: Graph, replacements: Mapping[Node, Node]) -> None:
    """Put each new node in its old one's place, and drop what nothing reads any more."""
    graph.nodes = [replacements.get(node, node) for node in graph.nodes]
    drop_dead_nodes(graph)


def splice_nodes(graph: Graph, replacements: Mapping[Node, list[Node]]) -> None:
    """Put each list of nodes, which may be empty, in its old node's place."""
    graph.nodes = [new for node in graph.nodes for new in replacements.get(node, [node])]


def origins_of(nodes: Iterable[Node]) -> tuple[Origin, ...]:
    return tuple(dict.fromkeys(origin for node in nodes for origin in node.origins))


def absorb(node: Node, follower: Node) -> None:
    """`node` now computes what `follower` did."""
    node.outputs = follower.outputs
    node.origins += tuple(origin for origin in follower.origins if origin not in node.origins)


def scalar_value(tensor: Tensor) -> float | None:
    return float(tensor.value.item()) if tensor.value is not None and tensor.size == 1 else None
