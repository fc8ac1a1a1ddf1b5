"""Det."""

from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.view import View


@dataclass(frozen=True, kw_only=True)
class Determinant(Parameters):
    header = "ei/ops/determinant.h"
    uses_scratch = True

    input: View
    output: View
    count: int
    size: int


@lowers(ops.Determinant)
def lower_determinant(builder: Builder, node: Node[ops.Determinant]) -> None:
    x, y = node.input(0), node.output
    x_view, y_view, size = builder.dense(node, x), builder.output(y, dense=True), x.shape[-1]
    builder.call(
        node,
        Determinant(input=x_view, output=y_view, count=y.size, size=size),
        "determinant",
        [(x, x_view)],
        [(y, y_view)],
        scratch_bytes=8 * size * size,
        flops=x.size * size * 2 // 3,
    )
