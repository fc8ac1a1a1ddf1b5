"""Lets a convolution or dense layer apply the residual Add and the activation that follow it."""

from edgeinfer.generator.fused import Fused, absorb, is_depthwise, is_plain, set_input
from edgeinfer.generator.graph import Graph, Links, Node, Tensor


def fuse_epilogue(graph: Graph) -> None:
    links = Links(graph)
    # The fused node runs where the last of its parts did, when the residual exists.
    place = {node: index for index, node in enumerate(graph.nodes)}

    def take(node: Node, reader: Node) -> None:
        absorb(node, reader)
        place[node] = place.pop(reader)

    def take_residual(node: Node, last: bool) -> bool:
        reader = links.sole_reader(node.output)
        if reader is None or reader not in place or not (other := _residual(node, reader)):
            return False
        set_input(node, Fused.RESIDUAL, other)
        node.attributes["residual_last"] = last
        take(node, reader)
        return True

    # Where two layers meet in an Add, the first here gets it; a projection shortcut should not.
    for node in sorted(filter(is_plain, graph.nodes), key=lambda node: _is_shortcut(node, links)):
        added = not is_depthwise(node) and take_residual(node, last=False)
        reader = links.sole_reader(node.output)
        if reader and reader.op == "Activation":
            node.attributes["activation"] = reader.attributes["activation"]
            take(node, reader)
        if not added:
            take_residual(node, last=True)
    graph.nodes = sorted(place, key=place.__getitem__)


def _residual(node: Node, reader: Node) -> Tensor | None:
    if reader.op != "Add":
        return None
    other = reader.input(1 if reader.input(0) is node.output else 0)
    return other if other.shape == node.output.shape else None


def _is_shortcut(node: Node, links: Links) -> bool:
    return len(links.readers[node.input(0)]) > 1
