"""Keeps a quantised embedding table in 8 bits: only the rows that are taken are dequantised."""

from dataclasses import replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BYTES, Array, Graph, Node, Quantised, Tensor, is_a
from edgeinfer.generator.passes.rewrite import splice_nodes

# Each row gets a scale and a zero point of its own, which shorter ones would not repay.
_LEAST_WIDTH = 8


def gather_bytes(graph: Graph) -> None:
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if is_a(node, ops.Gather) and node.op.axis == 0 and (table := node.input(0).quantised):
            is_wide = table.values.ndim == 2 and table.values.shape[1] >= _LEAST_WIDTH
            if table.values.dtype in BYTES and is_wide and table.is_by_row:
                replacements[node] = _from_bytes(node, table)
    splice_nodes(graph, replacements)


def _from_bytes(node: Node, table: Quantised) -> list[Node]:
    """An index that is out of range takes NaN as its scale, and so still gives NaN."""

    def gather(role: str, rows: Array) -> Node:
        source = Tensor.constant(f"{node.input(0).name}:{role}", rows)
        shape = (*node.input(1).shape, rows.shape[1])
        result = Tensor(f"{node.output.name}#{role}", shape, rows.dtype)
        return replace(node, inputs=[source, node.input(1)], outputs=[result])

    gathers = [
        gather("bytes", table.values),
        gather("scales", table.scale[:, :1]),
        gather("zero_points", table.zero_point[:, :1]),
    ]
    inputs: list[Tensor | None] = [each.output for each in gathers]
    return [*gathers, Node(ops.Dequantize(), inputs, node.outputs, node.origins)]
