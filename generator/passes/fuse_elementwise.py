"""Joins elementwise nodes into groups that make one pass over memory."""

from dataclasses import dataclass

from edgeinfer.generator.graph import Graph, Links, Node, Tensor
from edgeinfer.generator.ops.folding import operands
from edgeinfer.generator.ops.formula import FORMULAS, is_vectorised
from edgeinfer.generator.passes.rewrite import origins_of, replace_nodes

# kMaxElementwiseInputs in kernels/ei/ops/elementwise.h.
_MAX_INPUTS = 8
# Keeps each formula readable and quick to compile.
_MAX_STEPS = 32


@dataclass(eq=False)
class _Group:
    # From the last to the first.
    steps: list[Node]
    inputs: set[Tensor]

    def absorb(self, node: Node) -> bool:
        last = self.steps[0]
        inputs = (self.inputs - {node.output}).union(operands(node))
        # A smaller result would be computed again for every element that it is broadcast to.
        if node.output.shape != last.output.shape or is_vectorised(node) != is_vectorised(last):
            return False
        # Rounding ends a layer, so that each can be checked to within one step.
        if node.op == "Quantize":
            return False
        if len(inputs) > _MAX_INPUTS or len(self.steps) == _MAX_STEPS:
            return False
        self.steps.append(node)
        self.inputs = inputs
        return True

    def fused(self) -> Node:
        steps = tuple(reversed(self.steps))
        inputs = dict.fromkeys(t for step in steps for t in operands(step) if t in self.inputs)
        outputs = [steps[-1].output]
        return Node("Elementwise", list(inputs), outputs, {"steps": steps}, origins_of(steps))


def fuse_elementwise(graph: Graph) -> None:
    links = Links(graph)
    group_of: dict[Node, _Group] = {}
    for node in reversed(graph.nodes):
        if node.op not in FORMULAS:
            continue
        # A node can vanish into a group only if nothing outside the group needs its result.
        groups = {group_of.get(reader) for reader in links.readers[node.output]}
        group = groups.pop() if len(groups) == 1 and node.output not in links.outputs else None
        if group is None or not group.absorb(node):
            group = _Group([node], set(operands(node)))
        group_of[node] = group
    joined = {group for group in group_of.values() if len(group.steps) > 1}
    replace_nodes(graph, {group.steps[0]: group.fused() for group in joined})
