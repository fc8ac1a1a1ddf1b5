"""Random numbers."""

from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.view import View


@dataclass(frozen=True, kw_only=True)
class Noise(Parameters):
    header = "ei/ops/noise.h"

    stream: View
    output: View
    count: int
    is_normal: bool = False


@lowers(ops.Noise)
def lower_noise(builder: Builder, node: Node[ops.Noise]) -> None:
    stream, y = builder.view(node.input(0)), builder.output(node.output, dense=True)
    op = Noise(stream=stream, output=y, count=y.size, is_normal=node.op.is_normal)
    builder.call(node, op, "noise", [], [(node.output, y)])
