"""Lets nodes that only move or select values work on the 8-bit ones.

A Dequantize moves down past them and a Quantize up, until each meets the layer that can take it
in. Where the two meet with one encoding, they cancel.
"""

from collections.abc import Container
from dataclasses import replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Tensor, drop_dead_nodes, is_a
from edgeinfer.generator.ops import encoding_of
from edgeinfer.generator.passes.rewrite import origins_of


def keep_bytes(graph: Graph) -> None:
    _sink_dequantize(graph)
    _hoist_quantize(graph)
    # What Concats are left have no Quantize after them.
    _sink_dequantize(graph, _concats_before_layers(graph))
    _cancel_pairs(graph)


def _selects(node: Node) -> bool:
    """A scale is positive, so the largest value has the largest integer."""
    unfilled = is_a(node, ops.ResizeNearest) and node.optional(1) is None
    return unfilled or is_a(node, *ops.VIEWS, ops.MaxPool2d)


def _concats_before_layers(graph: Graph) -> set[Node]:
    """Crossing one rests on the values of scales, which is worth it only for an integer layer."""
    wanted: set[Tensor] = set()
    found: set[Node] = set()
    for node in reversed(graph.nodes):
        if is_a(node, ops.Linear) or (_selects(node) and node.outputs[0] in wanted):
            wanted.add(node.input(0))
        elif is_a(node, ops.Concat) and node.output in wanted:
            wanted.update(node.operands)
            found.add(node)
    return found


def _sink_dequantize(graph: Graph, concats: Container[Node] = ()) -> None:
    writers: dict[Tensor, Node] = {}
    nodes: list[Node] = []
    for node in graph.nodes:
        data = node.operands if node in concats else node.operands[:1] if _selects(node) else []
        encodings = {encoding_of(writers.get(tensor), ops.Dequantize) for tensor in data}
        steps = [node]
        if len(encodings) == 1 and None not in encodings:
            before, result = writers[data[0]], node.output
            sources = [writers[tensor].input(0) for tensor in data]
            moved = Tensor(f"{result.name}#bytes", result.shape, sources[0].dtype)
            steps = [
                replace(node, inputs=[*sources, *node.inputs[len(data) :]], outputs=[moved]),
                replace(before, inputs=[moved, *before.inputs[1:]], outputs=[result]),
            ]
        writers.update((tensor, step) for step in steps for tensor in step.outputs)
        nodes += steps
    graph.nodes = nodes
    drop_dead_nodes(graph)


def _hoist_quantize(graph: Graph) -> None:
    links = Links(graph)

    def crossable(tensor: Tensor) -> Node | None:
        writer = links.writer.get(tensor)
        if writer is None or links.sole_reader(tensor) is None:
            return None
        if is_a(writer, ops.Concat):
            parts = (links.writer.get(part) for part in writer.inputs if part)
            return writer if all(encoding_of(part, ops.Dequantize) for part in parts) else None
        # A transposed convolution deals its results out to their pixels, and crops them.
        is_placing = is_a(writer, ops.Interleave, ops.Slice) and (
            writer.origins[0].op_type == "ConvTranspose"
        )
        return writer if is_a(writer, ops.Reshape, ops.Transpose) or is_placing else None

    def hoisted(quantize: Node) -> list[Node]:
        steps: list[Node] = []
        pending = [quantize]
        while pending:
            last = pending.pop()
            if (before := crossable(last.input(0))) is None:
                steps.append(last)
                continue
            parts: list[Tensor | None] = []
            origins = origins_of([before, last]) if is_a(before, ops.Concat) else last.origins
            for index, part in enumerate(filter(None, before.inputs)):
                rounded = Tensor(f"{last.output.name}#{index}", part.shape, last.output.dtype)
                pending.append(Node(last.op, [part, *last.inputs[1:]], [rounded], origins))
                parts.append(rounded)
            steps.append(replace(before, inputs=parts, outputs=last.outputs))
        return steps[::-1]

    graph.nodes = [
        step
        for node in graph.nodes
        for step in (hoisted(node) if encoding_of(node, ops.Quantize) else [node])
    ]
    drop_dead_nodes(graph)


def _cancel_pairs(graph: Graph) -> None:
    """One encoding means the same tensors, not equal values, which retraining could part."""
    links = Links(graph)
    for node in graph.nodes:
        before = links.writer.get(node.input(0)) if encoding_of(node, ops.Quantize) else None
        if before and encoding_of(before, ops.Dequantize) and before.inputs[1:] == node.inputs[1:]:
            node.op, node.inputs = ops.Reshape(), [before.input(0)]
    drop_dead_nodes(graph)
