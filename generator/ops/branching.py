"""A choice between two graphs, made at run time."""

from dataclasses import dataclass, field

from edgeinfer.core.manifest import SteeringInfo
from edgeinfer.generator.graph import BOOL, Graph, Node, Operation, Shape
from edgeinfer.generator.ops.rules import expect, expect_results
from edgeinfer.generator.symbolic import Symbol


def either(taken: int, then: Shape, otherwise: Shape) -> Shape:
    return tuple(taken * a + (1 - taken) * b for a, b in zip(then, otherwise, strict=True))


@dataclass(frozen=True)
class If(Operation):
    """The first branch's results where `taken` is 1, and the second's where it is 0.

    `taken` is a size, so the results' shapes are formulas of it. The first input is the condition
    that gives it, unless it follows from other sizes. The rest are the inputs of each branch.
    """

    taken: int
    branches: tuple[Graph, ...] = field(default=(), repr=False)
    finds: Symbol | None = field(default=None, repr=False)
    steering: SteeringInfo | None = field(default=None, repr=False)

    arity = 0, float("inf")

    def check(self, node: Node) -> None:
        condition, *given = node.inputs
        expect((condition is None) == (self.finds is None), "a condition for a size from data")
        expect(not condition or (condition.size, condition.dtype) == (1, BOOL), "one bool")
        for branch in self.branches:
            kinds = [(tensor.shape, tensor.dtype) for tensor in branch.inputs]
            expect(kinds == [t and (t.shape, t.dtype) for t in given], "the branches' inputs")
        pairs = zip(*(branch.outputs for branch in self.branches), strict=True)
        expect_results(node, [(either(self.taken, a.shape, b.shape), a.dtype) for a, b in pairs])
