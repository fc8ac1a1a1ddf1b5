"""Makes one convolution of narrow ones that read the same tensor, as a detector's heads do.

Each on its own would fill a fraction of a vector and read the whole input again.
"""

from collections import defaultdict

import numpy as np

from edgeinfer.generator.fused import Fused, bias_of, is_plain
from edgeinfer.generator.graph import Graph, Node, Tensor

# The widest vector of any target.
_NARROW = 16


def merge_heads(graph: Graph) -> None:
    families: defaultdict[object, list[Node]] = defaultdict(list)
    for node in filter(is_plain, graph.nodes):
        if node.op == "Conv" and node.attributes["groups"] == 1 and node.output.shape[1] < _NARROW:
            families[node.input(0), node.attributes["window"], node.output.shape[2:]].append(node)
    replacements: dict[Node, list[Node]] = {}
    for heads in families.values():
        if len(heads) > 1:
            replacements.update({head: [] for head in heads})
            replacements[heads[0]] = _merged(heads)
    graph.nodes = [new for node in graph.nodes for new in replacements.get(node, [node])]


def _merged(heads: list[Node]) -> list[Node]:
    """The wide convolution, and a Slice of its result for each head."""
    first = heads[0]
    weights = np.concatenate([head.input(Fused.WEIGHTS).data for head in heads])
    bias = np.concatenate([bias_of(head) for head in heads])
    batch, _, *size = first.output.shape
    result = Tensor(f"{first.name}#heads", (batch, len(bias), *size))
    inputs: list[Tensor | None] = [
        first.input(0),
        Tensor.constant(f"{first.name}:weights", weights),
        Tensor.constant(f"{first.name}:bias", bias),
    ]
    origins = tuple(origin for head in heads for origin in head.origins)
    nodes = [Node("Conv", inputs, [result], first.attributes, origins)]
    start = 0
    for head in heads:
        part = {"starts": (0, start, 0, 0), "steps": (1, 1, 1, 1)}
        nodes.append(Node("Slice", [result], head.outputs, part, head.origins))
        start += head.output.shape[1]
    return nodes
