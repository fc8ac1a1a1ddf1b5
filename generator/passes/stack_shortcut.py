"""Joins a projection shortcut to the 1x1 convolution that it is added to.

Two GEMMs that are summed are one GEMM over both inputs, and the shortcut's result, the widest
tensor of its block, is never stored.
"""

from dataclasses import replace
from typing import TypeGuard

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Tensor, is_a
from edgeinfer.generator.ops import bias_of, inputs_of, is_plain


def stack_shortcut(graph: Graph) -> None:
    links = Links(graph)
    stacked = set()
    for node in graph.nodes:
        if not _is_pointwise(node) or node.op.residual_last:
            continue
        x, weights, _, residual, *_ = inputs_of(node)
        if residual is None or links.sole_reader(residual) is not node:
            continue
        shortcut = links.writer.get(residual)
        if not (is_plain(shortcut) and _is_pointwise(shortcut)):
            continue
        bias = Tensor.constant(f"{node.name}:bias", bias_of(node) + bias_of(shortcut))
        other = inputs_of(shortcut)
        node.inputs = list(
            ops.LinearInputs(x, weights, bias, shortcut=other.input, shortcut_weights=other.weights)
        )
        node.op = replace(node.op, shortcut_stride=shortcut.op.window.strides[0])
        node.origins += shortcut.origins
        stacked.add(shortcut)
    graph.nodes = [node for node in graph.nodes if node not in stacked]


def _is_pointwise(node: Node) -> TypeGuard[Node[ops.Conv]]:
    """1x1, ungrouped, with one stride for both axes and no padding at either end."""
    if not is_a(node, ops.Conv) or node.op.groups != 1:
        return False
    window = node.op.window
    stride = window.strides[0]
    unpadded = tuple((length - 1) // stride + 1 for length in node.input(0).shape[2:])
    plain = (window.kernel, window.strides, window.pads) == ((1, 1), (stride, stride), (0, 0))
    return plain and node.output.shape[2:] == unpadded
