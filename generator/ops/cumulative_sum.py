"""CumSum."""

from edgeinfer.generator.graph import Node, Tensor
from edgeinfer.generator.ops.lines import element_type, line_fields, memory_order
from edgeinfer.generator.ops.operands import flag, one_integer
from edgeinfer.generator.ops.registry import lowers, reads
from edgeinfer.generator.ops.source import Source
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.program import Op


@reads("CumSum", limits="Constant axis.")
def read_cumulative_sum(source: Source) -> Tensor:
    x = source.input(0)
    axis = source.axis(one_integer(source, 1, "axis"), len(x.shape))
    exclusive, reverse = flag(source, "exclusive"), flag(source, "reverse")
    return source.emit("CumSum", [x], x.shape, axis=axis, exclusive=exclusive, reverse=reverse)


@lowers("CumSum")
def lower_cumulative_sum(builder: Builder, node: Node) -> None:
    x, y = node.input(0), node.output
    x_view = builder.view(x)
    y_view = builder.output(y, memory_order(x_view))
    fields = line_fields(x_view, y_view, node.attributes["axis"])
    fields |= {name: node.attributes[name] for name in ("exclusive", "reverse")}
    op = Op(f"CumulativeSum<{element_type(x.dtype)}>", "ei/ops/cumulative_sum.h", fields)
    builder.call(node, op, "running sum", [(x, x_view)], [(y, y_view)], flops=x.size)
