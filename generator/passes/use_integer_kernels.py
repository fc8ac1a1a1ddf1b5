"""Joins a product, a sum or a pool with the Dequantize before it and the Quantize after it."""

import math

import numpy as np

from edgeinfer.generator.attributes import Window
from edgeinfer.generator.fused import Fused, is_plain
from edgeinfer.generator.graph import BYTES, Graph, Links, Node, Tensor, drop_dead_nodes
from edgeinfer.generator.integer import encoding_of
from edgeinfer.generator.passes.rewrite import origins_of

# Sums of more terms than these might not fit in 32 bits.
_MOST_PRODUCTS = 2**31 // (255 * 255)
_MOST_POOLED = 2**31 // 256


def use_integer_kernels(graph: Graph) -> None:
    links = Links(graph)
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if _is_max_pool_of_bytes(node):
            node.op = "IntegerMaxPool"
        elif is_plain(node) and _has_integer_weights(node):
            replacements |= _joined("IntegerProduct", node, [node.input(0)], links, layer=node)
        elif node.op == "Add" and node.input(0).shape == node.input(1).shape:
            replacements |= _joined("IntegerAdd", node, [node.input(0), node.input(1)], links)
        elif pool := _average_pool(node):
            replacements |= _joined("IntegerAveragePool", node, [node.input(0)], links, **pool)
    graph.nodes = [new for node in graph.nodes for new in replacements.get(node, [node])]
    drop_dead_nodes(graph)


def _joined(
    op: str, node: Node, inputs: list[Tensor], links: Links, **attributes: object
) -> dict[Node, list[Node]]:
    """What replaces `node` and the followers that it takes in, if integers can do its work."""
    sources = [links.writer.get(tensor) for tensor in inputs]
    encodings = [encoding_of(source, "Dequantize") for source in sources]
    if not all(encodings):
        return {}
    covered, limits = [node], None
    reader = links.sole_reader(node.output)
    if reader and reader.op == "Activation" and reader.attributes["activation"].kind == "clip":
        covered.append(reader)
        limits = reader.attributes["activation"]
        reader = links.sole_reader(reader.output)
    result = encoding_of(reader, "Quantize")
    if reader and result:
        covered.append(reader)
    elif op != "IntegerProduct":
        return {}
    joined = Node(
        op,
        [source.input(0) for source in sources if source],
        covered[-1].outputs,
        {"encodings": encodings, "result": result, "limits": limits, **attributes},
        origins_of(covered),
    )
    return {each: [joined] if each is node else [] for each in covered}


def _has_integer_weights(node: Node) -> bool:
    """Bytes, with at most a scale and a zero point for each output channel."""
    weights = node.input(Fused.WEIGHTS).quantised
    if weights is None or weights.values.dtype not in BYTES:
        return False
    first = (slice(None), *[slice(1)] * (weights.values.ndim - 1))
    by_channel = all(
        not any(each.strides[1:]) or np.all(each == each[first])
        for each in (weights.scale, weights.zero_point)
    )
    return by_channel and weights.values[0].size <= _MOST_PRODUCTS


def _is_max_pool_of_bytes(node: Node) -> bool:
    if node.op not in ("MaxPool2d", "MaxPoolNd") or len(node.outputs) != 1:
        return False
    return node.output.dtype in BYTES and len(node.output.shape) == 4


def _average_pool(node: Node) -> dict[str, object] | None:
    if node.op not in ("Reduce", "SumPool") or len(node.input(0).shape) != 4:
        return None
    if node.op == "Reduce":
        if (node.attributes["kind"], node.attributes["axes"]) != ("mean", (2, 3)):
            return None
        window, pads_after = Window(node.input(0).shape[2:], (1, 1), (1, 1), (0, 0)), None
    elif node.attributes["power"] == 0:
        sweep = node.attributes["sweep"]
        window = sweep.window
        pads_after = sweep.pads_after if node.attributes["count_pads"] else None
    else:
        return None
    fits = 0 < math.prod(window.kernel) < _MOST_POOLED
    return {"window": window, "counted_pads_after": pads_after} if fits else None
