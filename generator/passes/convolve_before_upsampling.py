"""Multiplies upsampled channels at their own, lower resolution, as in a detector's neck.

A 1x1 convolution of Concat(Resize(a), b) is Resize of a convolution of `a`, plus one of `b`.
Nearest resizing only repeats pixels, so the first term takes a fraction of the multiplications.
"""

from dataclasses import replace

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Tensor, drop_dead_nodes, is_a
from edgeinfer.generator.ops import inputs_of
from edgeinfer.generator.passes.rewrite import splice_nodes
from edgeinfer.generator.symbolic import greatest

# Resizing a result and adding it cost about this many multiplications.
_LEAST_SAVING = 24


def convolve_before_upsampling(graph: Graph) -> None:
    links = Links(graph)
    replacements: dict[Node, list[Node]] = {}
    for resize in filter(_is_worth_moving, graph.nodes):
        concat = links.sole_reader(resize.output)
        if not is_a(concat, ops.Concat) or concat.op.axis != 1 or concat in replacements:
            continue
        layers = links.readers[concat.output]
        is_inner = len(concat.inputs) > 1 and concat.output not in links.outputs
        if is_inner and all(map(_can_add_a_term, layers)):
            replacements.update(_split(resize, concat, layers))
    if replacements:
        splice_nodes(graph, replacements)
        drop_dead_nodes(graph)


def _is_worth_moving(node: Node) -> bool:
    if not is_a(node, ops.ResizeNearest) or node.optional(1) or not node.output.size:
        return False
    x, y = node.input(0), node.output
    if len(x.shape) != 4 or not set(node.op.samplings) <= {2, 3}:
        return False
    return greatest(x.shape[1]) * (1 - x.nbytes / y.nbytes) >= _LEAST_SAVING


def _can_add_a_term(node: Node) -> bool:
    if not is_a(node, ops.Conv) or node.op.groups != 1 or node.op.encodings:
        return False
    window, inputs = node.op.window, inputs_of(node)
    keeps_size = node.output.shape[2:] == inputs.input.shape[2:]
    is_pointwise = (window.kernel, window.strides) == ((1, 1), (1, 1)) and keeps_size
    return is_pointwise and not (node.op.plain or node.op.exact or any(inputs[3:]))


def _split(resize: Node, concat: Node, layers: list[Node]) -> dict[Node, list[Node]]:
    parts, small = concat.operands, resize.input(0)
    first = sum(part.shape[1] for part in parts[: parts.index(resize.output)])
    moved = slice(first, first + small.shape[1])
    parts.remove(resize.output)
    rest = parts[0]
    found: dict[Node, list[Node]] = {concat: []}
    if len(parts) > 1:
        batch, channels, *size = concat.output.shape
        rest = Tensor(f"{concat.name}#rest", (batch, channels - small.shape[1], *size))
        found[concat] = [Node(concat.op, [*parts], [rest], concat.origins)]
    for layer in layers:
        _, weights, bias, *_ = inputs_of(layer)
        coarse = Tensor(f"{layer.name}#coarse", (*layer.output.shape[:2], *small.shape[2:]))
        term = Tensor(f"{layer.name}#upsampled", layer.output.shape)
        coarse_weights = Tensor.constant(f"{weights.name}:coarse", weights.data[:, moved])
        fine_weights = Tensor.constant(f"{weights.name}:fine", np.delete(weights.data, moved, 1))
        assert is_a(layer, ops.Conv)
        linear = replace(layer.op, activation=None)
        found[layer] = [
            Node(linear, [small, coarse_weights], [coarse], layer.origins[:1]),
            Node(resize.op, [coarse], [term], resize.origins),
            Node(layer.op, [rest, fine_weights, bias, term], layer.outputs, layer.origins),
        ]
    return found
