"""Operations that tie tensors to sizes that vary."""

from dataclasses import dataclass

from edgeinfer.generator.graph import INT64, Node, Operation
from edgeinfer.generator.ops.rules import expect, expect_result


@dataclass(frozen=True)
class Sizes(Operation):
    """Writes these numbers, some of which vary."""

    values: tuple[int, ...]

    arity = 0, 0

    def check(self, node: Node) -> None:
        expect(node.output.size == len(self.values), "an element for each value")
        expect(node.output.dtype == INT64, "an int64 result")


@dataclass(frozen=True)
class Assume(Operation):
    """The input, with other formulas for its lengths. Sizes at which they differ are an error."""

    def check(self, node: Node) -> None:
        expect(len(node.input(0).shape) == len(node.outputs[0].shape), "the input's rank")
        expect_result(node, node.outputs[0].shape)
