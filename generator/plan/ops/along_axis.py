"""Softmax, running sums and rankings, which work on each line along one axis."""

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.ops.lines import (
    axes_op,
    element_type,
    line_fields,
    memory_order,
    other_loops,
    split_run,
)
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Argument, Op


@lowers(ops.CumSum)
def lower_cumulative_sum(builder: Builder, node: Node[ops.CumSum]) -> None:
    x, y = node.input(0), node.output
    x_view = builder.view(x)
    y_view = builder.output(y, memory_order(x_view))
    fields = line_fields(x_view, y_view, node.op.axis)
    fields |= {"exclusive": node.op.exclusive, "reverse": node.op.reverse}
    op = Op(f"CumulativeSum<{element_type(x.dtype)}>", "ei/ops/cumulative_sum.h", fields)
    builder.call(node, op, "running sum", [(x, x_view)], [(y, y_view)], flops=x.size)


@lowers(ops.ArgBest)
def lower_arg_best(builder: Builder, node: Node[ops.ArgBest]) -> None:
    x, y, axis = node.input(0), node.output, node.op.axis
    x_view = builder.view(x)
    y_view = builder.output(y, memory_order(x_view))
    outer, width = split_run(other_loops([x_view, y_view], [axis]))
    fields: dict[str, Argument] = {
        "input": x_view,
        "output": y_view,
        "outer": axes_op(outer),
        "width": width,
        "length": x.shape[axis],
        "step": x_view.strides[axis],
        "largest": node.op.largest,
        "last": node.op.last,
    }
    op = Op(f"ArgBest<{element_type(x.dtype)}>", "ei/ops/arg_best.h", fields)
    kernel = "arg max" if node.op.largest else "arg min"
    builder.call(node, op, kernel, [(x, x_view)], [(y, y_view)])


@lowers(ops.TopK)
def lower_top_k(builder: Builder, node: Node[ops.TopK]) -> None:
    x, axis = node.input(0), node.op.axis
    x_view = builder.view(x)
    writes = [(y, builder.output(y, dense=True)) for y in node.outputs]
    values, indices = (view for _, view in writes)
    fields: dict[str, Argument] = {
        "input": x_view,
        "values": values,
        "indices": indices,
        "outer": axes_op(other_loops([x_view, values], [axis])),
        "length": x.shape[axis],
        "k": values.shape[axis],
        "input_step": x_view.strides[axis],
        "output_step": values.strides[axis],
        "largest": node.op.largest,
    }
    op = Op(f"TopK<{element_type(x.dtype)}>", "ei/ops/top_k.h", fields)
    builder.call(node, op, "top k", [(x, x_view)], writes, scratch_bytes=8 * values.shape[axis])


@lowers(ops.Softmax)
def lower_softmax(builder: Builder, node: Node[ops.Softmax]) -> None:
    x, y, axis = node.input(0), node.output, node.op.axis
    x_view = builder.view(x)
    y_view = builder.output(y, memory_order(x_view))
    fields = line_fields(x_view, y_view, axis) | {"log": node.op.log}
    op = Op("Softmax", "ei/ops/softmax.h", fields)
    builder.call(node, op, "softmax", [(x, x_view)], [(y, y_view)], flops=4 * x.size)
