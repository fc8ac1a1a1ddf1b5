"""Operations that tie tensors to sizes that vary."""

from dataclasses import dataclass, replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.view import View, dense_strides


@dataclass(frozen=True, kw_only=True)
class WriteSizes(Parameters):
    header = "ei/ops/size_tensors.h"

    output: View
    count: int
    values: tuple[int, ...]


@lowers(ops.Sizes)
def lower_sizes(builder: Builder, node: Node[ops.Sizes]) -> None:
    view, values = builder.output(node.output, dense=True), node.op.values
    op = WriteSizes(output=view, count=len(values), values=values)
    builder.call(node, op, "sizes", [], [(node.output, view)])


@lowers(ops.Assume)
def lower_assume(builder: Builder, node: Node[ops.Assume]) -> None:
    view, shape = builder.view(node.input(0)), node.output.shape
    for own, assumed in zip(view.shape, shape, strict=True):
        builder.require_zero(node, own - assumed, f"{own} to equal {assumed}")
    strides = dense_strides(shape, view.order) if view.is_dense(view.order) else view.strides
    builder.alias(node.output, replace(view, shape=shape, strides=strides))
