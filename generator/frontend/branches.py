"""Joins the two branches of an If whose condition is not known until run time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgeinfer.core.manifest import SteeringInfo
from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.graph import (
    BOOL,
    INT64,
    Array,
    Graph,
    Node,
    Origin,
    Tensor,
    all_nodes,
    drop_dead_nodes,
    format_shape,
    is_a,
)
from edgeinfer.generator.limits import MAX_RANK
from edgeinfer.generator.ops import Function
from edgeinfer.generator.symbolic import is_positive, varies


class Branch(NamedTuple):
    nodes: list[Node]
    results: list[Tensor]


def squeezing(taken: int, then: Branch, otherwise: Branch) -> bool:
    """Whether this is PyTorch's squeeze of an axis that varies, which has a rank for each outcome.

    The first branch alone then stands for it: its own requirement is the condition.
    """
    pairs = zip(then.results, otherwise.results, strict=True)
    return any(len(a.shape) < len(b.shape) for a, b in pairs) and any(
        taken == 1 - is_positive(abs(own - assumed))
        for node in then.nodes
        if is_a(node, ops.Assume)
        for own, assumed in zip(node.input(0).shape, node.output.shape, strict=True)
    )


def steering_of(condition: Tensor, nodes: Sequence[Node]) -> SteeringInfo | None:
    """If the condition only compares one input with a number. `nodes` are all before it."""
    writer = {tensor: node for node in nodes for tensor in node.outputs}
    x, value, when_equal = condition, 0, 0
    while node := writer.get(x):
        data = [tensor for tensor in node.operands if tensor.value is None]
        is_truth = node.outputs[0].dtype == BOOL and value == 0
        if len(data) != 1 or data[0].size != 1 or data[0].dtype.kind == "f":
            return None
        if node.op is Function.EQUAL and is_truth:
            (number,) = (tensor for tensor in node.operands if tensor.value is not None)
            value, when_equal = int(number.data.item()), 1 - when_equal
            if abs(value) >= 1 << 62:
                return None
        elif node.op is Function.NOT and is_truth:
            when_equal = 1 - when_equal
        elif not is_a(node, ops.Reshape) and not (is_a(node, ops.Cast) and is_truth):
            return None
        x = data[0]
    return SteeringInfo(input=x.name, value=value, when_equal=when_equal)


def joined(
    op: ops.If, condition: Tensor | None, branches: Sequence[Branch], origin: Origin
) -> Node:
    """`op` lacks only its graphs."""
    outputs = []
    for index, (a, b) in enumerate(zip(*(each.results for each in branches), strict=True)):
        if len(a.shape) != len(b.shape) or a.dtype != b.dtype:
            raise Refusal(
                f"expected both branches to give output {index} one type and number of axes, got "
                f"{a.dtype} {format_shape(a.shape)} and {b.dtype} {format_shape(b.shape)}"
            )
        y = Tensor(f"{origin.name}#{index}", ops.either(op.taken, a.shape, b.shape), a.dtype)
        if y.varies and not y.size:
            raise Refusal(f"expected output {index} to have an element in one branch at least")
        y.formulas = _either_formulas(op.taken, a, b)
        outputs.append(y)
    graphs = [_graph(branch, origin) for branch in branches]
    given = list(dict.fromkeys(tensor for graph in graphs for tensor in _read_from_outside(graph)))
    for graph in graphs:
        # Tensors of its own, so that no pass takes a branch for a part of what surrounds it.
        own = {tensor: replace(tensor, in_model=False) for tensor in given}
        graph.inputs = list(own.values())
        for node in graph.nodes:
            node.inputs = [tensor and own.get(tensor, tensor) for tensor in node.inputs]
    _mark_shared(graphs)
    return Node(replace(op, branches=tuple(graphs)), [condition, *given], outputs, (origin,))


def _either_formulas(taken: int, a: Tensor, b: Tensor) -> Array | None:
    """For branches that compute a shape."""
    if a.dtype != INT64 or a.shape != b.shape or a.varies or a.size > MAX_RANK:
        return None
    then, otherwise = (t.formulas if t.value is None else t.value.astype(object) for t in (a, b))
    if then is None or otherwise is None:
        return None
    found = ops.either(taken, tuple(then.flat), tuple(otherwise.flat))
    return np.array(found, object).reshape(a.shape) if varies(*found) else None


def _graph(branch: Branch, origin: Origin) -> Graph:
    """Each output is a tensor of its own that a node of the branch writes."""
    graph = Graph([], [], list(branch.nodes))
    written = {tensor for node in branch.nodes for tensor in node.outputs}
    for tensor in branch.results:
        if tensor not in written or tensor in graph.outputs:
            copy = Tensor(f"{origin.name}#result{len(graph.outputs)}", tensor.shape, tensor.dtype)
            graph.nodes.append(Node(ops.Reshape(), [tensor], [copy], (origin,)))
            tensor = copy
        graph.outputs.append(tensor)
    drop_dead_nodes(graph)
    return graph


def _read_from_outside(graph: Graph) -> list[Tensor]:
    written = {tensor for node in graph.nodes for tensor in node.outputs}
    read = (tensor for node in graph.nodes for tensor in node.operands)
    return [tensor for tensor in read if tensor.value is None and tensor not in written]


def _mark_shared(graphs: Sequence[Graph]) -> None:
    def owner(array: Array) -> int:
        return owner(array.base) if isinstance(array.base, np.ndarray) else id(array)

    then, otherwise = (
        [t for node in all_nodes(graph) for t in node.operands if t.value is not None]
        for graph in graphs
    )
    common = {owner(t.data) for t in then} & {owner(t.data) for t in otherwise}
    for tensor in (*then, *otherwise):
        tensor.shared |= owner(tensor.data) in common
