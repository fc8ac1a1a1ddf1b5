"""Makes one convolution of narrow ones that read the same tensor, as a detector's heads do.

Each on its own would fill a fraction of a vector and read the whole input again.
"""

from collections import defaultdict

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Node, Tensor, is_a
from edgeinfer.generator.ops import bias_of, inputs_of, is_plain
from edgeinfer.generator.passes.rewrite import splice_nodes

# The widest vector of any target.
_NARROW = 16


def merge_heads(graph: Graph) -> None:
    families: defaultdict[object, list[Node]] = defaultdict(list)
    for node in filter(is_plain, graph.nodes):
        if is_a(node, ops.Conv) and node.op.groups == 1 and node.output.shape[1] < _NARROW:
            families[node.input(0), node.op, node.output.shape[2:]].append(node)
    replacements: dict[Node, list[Node]] = {}
    for heads in families.values():
        if len(heads) > 1:
            replacements.update({head: [] for head in heads})
            replacements[heads[0]] = _merged(heads)
    splice_nodes(graph, replacements)


def _merged(heads: list[Node]) -> list[Node]:
    """The wide convolution, and a Slice of its result for each head."""
    first = heads[0]
    weights = np.concatenate([inputs_of(head).weights.data for head in heads])
    bias = np.concatenate([bias_of(head) for head in heads])
    batch, _, *size = first.output.shape
    result = Tensor(f"{first.name}#heads", (batch, len(bias), *size))
    inputs: list[Tensor | None] = [
        first.input(0),
        Tensor.constant(f"{first.name}:weights", weights),
        Tensor.constant(f"{first.name}:bias", bias),
    ]
    origins = tuple(origin for head in heads for origin in head.origins)
    nodes = [Node(first.op, inputs, [result], origins)]
    start = 0
    for head in heads:
        part = ops.Slice(starts=(0, start, 0, 0), steps=(1, 1, 1, 1))
        nodes.append(Node(part, [result], head.outputs, head.origins))
        start += head.output.shape[1]
    return nodes
