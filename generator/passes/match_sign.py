"""Stores the 8-bit tensors between layers with the sign that the target multiplies.

Flipping the top bit of a tensor's values and of its zero point keeps their meaning, and spares each
convolution a converted copy of its input.
"""

from collections.abc import Iterator

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BYTES, Graph, Links, Node, Tensor, is_a

# These keep their inputs' values, or pick among them by order.
_MOVES = (*ops.VIEWS, ops.Concat, ops.Interleave, ops.MaxPool2d, ops.MaxPoolNd, ops.ResizeNearest)


def match_sign(graph: Graph) -> None:
    dtype, links = graph.operand_type, Links(graph)
    if dtype is None:
        return
    seen: set[Tensor] = set()
    for start in list(links.writer):
        if start.dtype not in BYTES or start.dtype == dtype or start in seen:
            continue
        tensors = set(_sharing_values(start, links, seen))
        if not all(tensor in links.writer and tensor not in links.outputs for tensor in tensors):
            continue
        nodes = {node for t in tensors for node in (links.writer[t], *links.readers[t])}
        conversions = [node for node in nodes if not is_a(node, *_MOVES)]
        if not all(map(_can_flip, conversions)):
            continue
        for tensor in tensors:
            tensor.dtype, tensor.flipped = dtype, True
        for node in conversions:
            if not is_a(node, ops.Quantize, ops.Dequantize):
                continue
            zero = node.input(2)
            flipped = np.asarray(zero.data.view(np.uint8) ^ np.uint8(0x80)).view(dtype)
            node.inputs = [*node.inputs[:2], Tensor.constant(zero.name, flipped)]


def _sharing_values(start: Tensor, links: Links, seen: set[Tensor]) -> Iterator[Tensor]:
    pending = [start]
    while pending:
        if (tensor := pending.pop()) in seen:
            continue
        seen.add(tensor)
        yield tensor
        for node in (links.writer.get(tensor), *links.readers[tensor]):
            if node and is_a(node, *_MOVES):
                pending += [t for t in (*node.operands, *node.outputs) if t.dtype == start.dtype]
            elif node:
                pending += _with_own_zero_point(node)


def _with_own_zero_point(node: Node) -> list[Tensor]:
    """Bytes and the zero point that is found for them at run time."""
    if is_a(node, ops.DynamicQuantize):
        return node.outputs[::2]
    zero = ops.inputs_of(node).input_zero if is_a(node, ops.Linear) else None
    return [node.input(0), zero] if zero else []


def _can_flip(node: Node) -> bool:
    if _with_own_zero_point(node):
        return True
    if not is_a(node, ops.Quantize, ops.Dequantize):
        return False
    return node.input(2).value is not None and node.input(2).dtype in BYTES
