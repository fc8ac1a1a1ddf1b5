"""A Pad with zeros in front of a convolution or an average pool becomes that layer's padding."""

from dataclasses import replace
from operator import add
from typing import Any

from edgeinfer.generator.graph import Graph, Links, Node, drop_dead_nodes
from edgeinfer.generator.passes.rewrite import origins_of


def _adds_zeros_around_pictures(pad: Node) -> bool:
    fill, pads = pad.optional(1), pad.attributes["pads"]
    if fill is None or fill.value is None or fill.value.item() != 0 or pad.input(0).size == 0:
        return False
    return not any(map(any, pads[:2])) and all(min(pair) >= 0 for pair in pads)


def _changed_attributes(node: Node, pad: Node) -> dict[str, Any] | None:
    before, after = zip(*pad.attributes["pads"][2:], strict=True)
    sweep = node.attributes.get("sweep")
    window = sweep.window if sweep else node.attributes["window"]
    padded = replace(window, pads=tuple(map(add, window.pads, before)))
    if sweep is None:
        return {"window": padded}
    # The Pad's zeros count towards a mean, so the pool's own must too.
    if not node.attributes["count_pads"] and any(window.pads + sweep.pads_after):
        return None
    pads_after = tuple(map(add, sweep.pads_after, after))
    return {"sweep": replace(sweep, window=padded, pads_after=pads_after), "count_pads": True}


def fold_padding(graph: Graph) -> None:
    links = Links(graph)
    for node in graph.nodes:
        pad = links.writer.get(node.input(0)) if node.op in ("Conv", "SumPool") else None
        if pad is None or pad.op != "Pad" or not _adds_zeros_around_pictures(pad):
            continue
        if changed := _changed_attributes(node, pad):
            node.attributes = node.attributes | changed
            node.inputs[0] = pad.input(0)
            node.origins = origins_of([node, pad])
    drop_dead_nodes(graph)
