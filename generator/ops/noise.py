"""Random numbers."""

from dataclasses import dataclass

from edgeinfer.generator.graph import FLOAT, INT64, Node, Operation
from edgeinfer.generator.ops.rules import expect, expect_result


@dataclass(frozen=True)
class Noise(Operation):
    """Standard normal, or uniform from 0 up to 1. The input is the number of its stream."""

    is_normal: bool

    def check(self, node: Node) -> None:
        expect((node.input(0).shape, node.input(0).dtype) == ((), INT64), "an int64 scalar")
        expect_result(node, node.output.shape, FLOAT)
