"""Joins elementwise nodes into groups that make one pass over memory."""

from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import HALF, Graph, Links, Node, Tensor, is_a
from edgeinfer.generator.passes.rewrite import origins_of, replace_nodes

# kMaxElementwiseInputs in kernels/ei/ops/elementwise.h.
_MAX_INPUTS = 8
# Keeps each formula readable and quick to compile.
_MAX_STEPS = 32


@dataclass(eq=False)
class _Group:
    # From the last to the first.
    steps: list[Node[ops.Elementwise]]
    inputs: set[Tensor]

    def absorb(self, node: Node[ops.Elementwise]) -> bool:
        last = self.steps[0]
        inputs = (self.inputs - {node.output}).union(node.operands)
        # A smaller result would be computed again for every element that it is broadcast to.
        if node.output.shape != last.output.shape:
            return False
        if node.op.is_vectorised(node) != last.op.is_vectorised(last):
            return False
        # Rounding ends a layer, so that each can be checked to within one step.
        if is_a(node, ops.Quantize) or node.output.dtype == HALF:
            return False
        if len(inputs) > _MAX_INPUTS or len(self.steps) == _MAX_STEPS:
            return False
        self.steps.append(node)
        self.inputs = inputs
        return True

    def fused(self) -> Node:
        nodes = self.steps[::-1]
        inputs = dict.fromkeys(t for node in nodes for t in node.operands if t in self.inputs)
        values = [*inputs, *(node.output for node in nodes)]
        steps = tuple(
            ops.Step(node.op, tuple(map(values.index, node.operands)), node.output.dtype)
            for node in nodes
        )
        return Node(ops.FusedElementwise(steps), list(inputs), values[-1:], origins_of(nodes))


def fuse_elementwise(graph: Graph) -> None:
    links = Links(graph)
    group_of: dict[Node, _Group] = {}
    for node in reversed(graph.nodes):
        if not is_a(node, ops.Elementwise):
            continue
        # A node can vanish into a group only if nothing outside the group needs its result.
        groups = {group_of.get(reader) for reader in links.readers[node.output]}
        group = groups.pop() if len(groups) == 1 and node.output not in links.outputs else None
        if group is None or not group.absorb(node):
            group = _Group([node], set(node.operands))
        group_of[node] = group
    joined = {group for group in group_of.values() if len(group.steps) > 1}
    replace_nodes(graph, {group.steps[0]: group.fused() for group in joined})
