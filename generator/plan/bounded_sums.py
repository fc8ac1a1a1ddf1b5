"""Finds the layers whose sums cannot overflow halves, whatever the model's input.

A clip would hide an overflow, so a half-precision layer spends an instruction on each result to
make NaN of it. Behind a ReLU6, the weights alone often show that there can be none.
"""

import math
from collections import defaultdict

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import HALF, Graph, Node, Tensor, is_a

# The other half of the range is room for rounding.
_LIMIT = float(np.finfo(HALF).max) / 2
_SELECTS_VALUES = (*ops.VIEWS, ops.Concat)


def bounded_sums(graph: Graph) -> set[Node]:
    # No element that is a number has a greater magnitude.
    largest: defaultdict[Tensor | None, float] = defaultdict(lambda: math.inf, {None: 0.0})
    found: set[Node] = set()
    for node in graph.nodes:
        if is_a(node, *_SELECTS_VALUES):
            largest[node.output] = max(largest[tensor] for tensor in node.operands)
        elif is_a(node, ops.Linear) and not ops.inputs_of(node).shortcut:
            x, _, _, residual, *_ = ops.inputs_of(node)
            total = _largest_sum(node, largest[x]) + largest[residual]
            if total <= _LIMIT:
                found.add(node)
            activation = node.op.activation
            if activation is None:
                largest[node.output] = total
            elif activation.kind == "clip":
                last = largest[residual] if node.op.residual_last else 0.0
                largest[node.output] = max(abs(activation.alpha), abs(activation.beta)) + last
    return found


def _largest_sum(node: Node, largest_input: float) -> float:
    if not largest_input <= _LIMIT:
        return math.inf
    weights = ops.inputs_of(node).weights.data
    gains = np.abs(weights).sum(axis=tuple(range(1, weights.ndim)), dtype=np.float64)
    total = float(np.max(gains * largest_input + np.abs(ops.bias_of(node)), initial=0))
    return math.inf if math.isnan(total) else total
