"""Joins a projection shortcut to the 1x1 convolution that it is added to.

Two products that are summed are one product over both inputs, and the shortcut's result, the
widest tensor of its block, is never stored.
"""

from edgeinfer.generator.fused import Fused, bias_of, is_plain, set_input
from edgeinfer.generator.graph import Graph, Links, Node, Tensor


def stack_shortcut(graph: Graph) -> None:
    links = Links(graph)
    stacked = set()
    for node in graph.nodes:
        residual = node.optional(Fused.RESIDUAL) if _is_pointwise(node) else None
        if residual is None or node.attributes["residual_last"]:
            continue
        shortcut = links.writer.get(residual)
        if not (shortcut and is_plain(shortcut) and _is_pointwise(shortcut)):
            continue
        if links.sole_reader(residual) is not node:
            continue
        total = bias_of(node) + bias_of(shortcut)
        set_input(node, Fused.BIAS, Tensor.constant(f"{node.name}:bias", total))
        set_input(node, Fused.RESIDUAL, None)
        set_input(node, Fused.SHORTCUT, shortcut.input(0))
        set_input(node, Fused.SHORTCUT_WEIGHTS, shortcut.input(Fused.WEIGHTS))
        node.attributes["shortcut_stride"] = shortcut.attributes["window"].strides[0]
        node.origins += shortcut.origins
        stacked.add(shortcut)
    graph.nodes = [node for node in graph.nodes if node not in stacked]


def _is_pointwise(node: Node) -> bool:
    """1x1, ungrouped, with one stride for both axes and no padding at either end."""
    if node.op != "Conv" or node.attributes["groups"] != 1:
        return False
    window = node.attributes["window"]
    stride = window.strides[0]
    unpadded = tuple((length - 1) // stride + 1 for length in node.input(0).shape[2:])
    plain = (window.kernel, window.strides, window.pads) == ((1, 1), (stride, stride), (0, 0))
    return plain and node.output.shape[2:] == unpadded
