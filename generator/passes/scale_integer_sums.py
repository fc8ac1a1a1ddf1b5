"""Lets a dynamic layer make floats of its own sums: the Cast, the scale and the bias after it.

The layer rounds each of those steps as the model does, so no bit changes.
"""

from dataclasses import replace

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import (
    FLOAT,
    Array,
    Graph,
    Links,
    Node,
    Tensor,
    drop_dead_nodes,
    is_a,
)
from edgeinfer.generator.ops import Function, inputs_of
from edgeinfer.generator.passes.rewrite import origins_of, splice_nodes


def scale_integer_sums(graph: Graph) -> None:
    links = Links(graph)
    replacements: dict[Node, list[Node]] = {}
    for node in filter(ops.is_dynamic, graph.nodes):
        replacements |= _joined(node, links)
    splice_nodes(graph, replacements)
    drop_dead_nodes(graph)


def _joined(layer: Node, links: Links) -> dict[Node, list[Node]]:
    covered = [layer]
    reader = links.sole_reader(layer.output)
    # A convolution of a signal ends in a Reshape, and so does the product of a vector.
    view = reader if is_a(reader, ops.Reshape) else None
    channels = slice(2) if is_a(layer, ops.Conv) else slice(-1, None)
    if view and view.output.shape[channels] == layer.output.shape[channels]:
        covered.append(view)
        reader = links.sole_reader(view.output)
    if not is_a(reader, ops.Cast) or reader.output.dtype != FLOAT:
        return {}
    covered.append(reader)

    def operand_of_next(function: Function) -> Tensor | None:
        y = covered[-1].output
        step = links.sole_reader(y)
        if step is None or step.op is not function or step.output.shape != y.shape:
            return None
        return step.input(1 if step.input(0) is y else 0)

    def by_channel(tensor: Tensor | None) -> Array | None:
        if tensor is None or tensor.value is None:
            return None
        rank = len(covered[-1].output.shape)
        axis = 1 if is_a(layer, ops.Conv) else rank - 1
        if any(
            n != 1 and at != axis for at, n in enumerate(tensor.shape, rank - len(tensor.shape))
        ):
            return None
        return np.broadcast_to(tensor.value.reshape(-1), inputs_of(layer).weights.shape[:1])

    one = Tensor.constant(f"{layer.name}:scale", np.ones((), FLOAT))
    inputs = inputs_of(layer)._replace(input_scale=one)
    for scalar, constant in _factors(operand_of_next(Function.MUL), one, links):
        if scalar.size == 1 and (scales := by_channel(constant)) is not None:
            inputs = inputs._replace(weights=_scaled(inputs.weights, scales), input_scale=scalar)
            covered += links.readers[covered[-1].output]
            break
    if (bias := by_channel(operand_of_next(Function.ADD))) is not None:
        inputs = inputs._replace(bias=Tensor.constant(f"{layer.name}:bias", bias))
        covered += links.readers[covered[-1].output]

    result = covered[-1].output
    written = Tensor(f"{result.name}#unshaped", layer.output.shape) if view else result
    steps = [Node(layer.op, list(inputs), [written], origins_of(covered))]
    steps += [replace(view, inputs=[written], outputs=[result])] if view else []
    # The scale may be computed after the sums.
    return {node: steps if node is covered[-1] else [] for node in covered}


def _factors(scale: Tensor | None, one: Tensor, links: Links) -> list[tuple[Tensor, Tensor]]:
    """Pairs whose product it is."""
    if scale is None:
        return []
    writer = links.writer.get(scale)
    if scale.size == 1 and is_a(writer, ops.Reshape):
        writer = links.writer.get(writer.input(0))
    parts = writer.operands if writer and writer.op is Function.MUL else []
    return [*zip(parts, parts[::-1], strict=True), (one, scale), (scale, one)]


def _scaled(weights: Tensor, scales: Array) -> Tensor:
    """Their scale was 1."""
    assert weights.quantised is not None
    steps = np.broadcast_to(scales, weights.shape[::-1]).T
    return replace(
        weights, value=weights.data * steps, quantised=replace(weights.quantised, scale=steps)
    )
