"""Turns any elementwise function from one 8-bit tensor to another into a table of 256 bytes."""

from dataclasses import dataclass, replace

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BYTES, Array, Graph, Node, Origin, Tensor, is_a
from edgeinfer.generator.passes.rewrite import replace_nodes


@dataclass(frozen=True)
class _Function:
    """A tensor's value for each byte that `argument` may hold."""

    argument: Tensor
    values: Array
    origins: tuple[Origin, ...] = ()


def tabulate(graph: Graph) -> None:
    known: dict[Tensor, _Function] = {}
    tables: dict[Node, Node] = {}
    for node in graph.nodes:
        if function := _function(node, known):
            if not node.output.ends_table:
                known[node.output] = function
            if is_a(node, ops.Quantize):
                table = ops.IntegerTable(function.values.view(np.uint8))
                tables[node] = Node(table, [function.argument], node.outputs, function.origins)
    replace_nodes(graph, tables)


def _function(node: Node, known: dict[Tensor, _Function]) -> _Function | None:
    if not is_a(node, ops.Elementwise) or not node.op.can_fold:
        return None
    inputs: list[Tensor | None] = []
    parts: list[_Function] = []
    for tensor in node.operands:
        if tensor.value is not None and tensor.size == 1:
            inputs.append(Tensor.constant(tensor.name, tensor.value.reshape(())))
            continue
        if tensor in known:
            parts.append(known[tensor])
        elif tensor.value is None and tensor.dtype in BYTES:
            parts.append(_Function(tensor, np.arange(256, dtype=np.uint8).view(tensor.dtype)))
        else:
            return None
        inputs.append(Tensor.constant(tensor.name, parts[-1].values))
    arguments = {part.argument for part in parts}
    if len(arguments) != 1 or (argument := arguments.pop()).shape != node.output.shape:
        return None
    with np.errstate(all="ignore"):
        values = node.op.fold(replace(node, inputs=inputs))
        values = np.asarray(values).astype(node.output.dtype)
    own = () if is_a(node, ops.Dequantize) else node.origins
    origins = dict.fromkeys((*(origin for part in parts for origin in part.origins), *own))
    return _Function(argument, values, tuple(origins))
