"""Operations that find the length of their result's first axis in their data."""

from dataclasses import dataclass

from edgeinfer.generator.graph import BOOL, INT64, Node, Operation
from edgeinfer.generator.ops.rules import expect, expect_result
from edgeinfer.generator.symbolic import Symbol


@dataclass(frozen=True, kw_only=True)
class NonZero(Operation):
    """A row of indices for each element that is true, in C order."""

    finds: Symbol

    def check(self, node: Node) -> None:
        expect(node.input(0).dtype == BOOL, "a bool input")
        expect_result(node, (self.finds.size, len(node.input(0).shape)), INT64)


@dataclass(frozen=True, kw_only=True)
class NonMaxSuppression(Operation):
    """ONNX's inputs and result. Only the score threshold may be omitted."""

    finds: Symbol
    # Whether a box is its centre and size, and not two opposite corners.
    is_centred: bool

    arity = 4, 5

    def check(self, node: Node) -> None:
        batch, _, count = node.input(1).shape
        expect(node.input(0).shape == (batch, count, 4), "a box for each score of a class")
        expect_result(node, (self.finds.size, 3), INT64)


@dataclass(frozen=True, kw_only=True)
class RangeFromData(Operation):
    """The inputs are the start, the limit and the step."""

    finds: Symbol

    arity = 3, 3

    def check(self, node: Node) -> None:
        expect(len({tensor.dtype for tensor in node.operands}) == 1, "inputs of one type")
        expect_result(node, (self.finds.size,))
