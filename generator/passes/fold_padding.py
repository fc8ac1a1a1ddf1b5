"""A Pad with zeros in front of a convolution or an average pool becomes that layer's padding."""

from dataclasses import replace
from operator import add

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Operation, drop_dead_nodes, is_a
from edgeinfer.generator.passes.rewrite import origins_of


def _adds_zeros_around_images(pad: Node[ops.Pad]) -> bool:
    fill, pads = pad.optional(1), pad.op.pads
    if fill is None or fill.value is None or fill.value.item() != 0 or pad.input(0).size == 0:
        return False
    return not any(map(any, pads[:2])) and all(min(pair) >= 0 for pair in pads)


def _padded(op: ops.Conv | ops.SumPool, pad: ops.Pad) -> Operation | None:
    before, after = zip(*pad.pads[2:], strict=True)
    window = replace(op.window, pads=tuple(map(add, op.window.pads, before)))
    if isinstance(op, ops.Conv):
        return replace(op, window=window)
    # The Pad's zeros count towards a mean, so the pool's own must too.
    if not op.count_pads and any(op.window.pads + op.pads_after):
        return None
    pads_after = tuple(map(add, op.pads_after, after))
    return replace(op, window=window, pads_after=pads_after, count_pads=True)


def fold_padding(graph: Graph) -> None:
    links = Links(graph)
    for node in graph.nodes:
        # A dynamic layer pads with its zero point.
        if not isinstance(node.op, ops.Conv | ops.SumPool) or ops.is_dynamic(node):
            continue
        pad = links.writer.get(node.input(0))
        if not is_a(pad, ops.Pad) or not _adds_zeros_around_images(pad):
            continue
        if padded := _padded(node.op, pad.op):
            node.op = padded
            node.inputs[0] = pad.input(0)
            node.origins = origins_of([node, pad])
    drop_dead_nodes(graph)
