"""A Pad with zeros in front of a convolution becomes the convolution's own padding."""

from dataclasses import replace

from edgeinfer.generator.graph import Graph, Links, Node
from edgeinfer.generator.passes.rewrite import drop_dead_nodes, origins_of


def _adds_zeros_around_pictures(pad: Node) -> bool:
    fill, pads = pad.optional(1), pad.attributes["pads"]
    if fill is None or fill.value is None or fill.value.item() != 0 or pad.input(0).size == 0:
        return False
    return pads[:2] == ((0, 0), (0, 0)) and min(map(min, pads)) >= 0


def fold_padding(graph: Graph) -> None:
    links = Links(graph)
    for conv in graph.nodes:
        pad = links.writer.get(conv.input(0)) if conv.op == "Conv" else None
        if pad is None or pad.op != "Pad" or not _adds_zeros_around_pictures(pad):
            continue
        window = conv.attributes["window"]
        added = (before for before, _ in pad.attributes["pads"][2:])
        pads = tuple(own + more for own, more in zip(window.pads, added, strict=True))
        conv.attributes = conv.attributes | {"window": replace(window, pads=pads)}
        conv.inputs[0] = pad.input(0)
        conv.origins = origins_of([conv, pad])
    drop_dead_nodes(graph)
