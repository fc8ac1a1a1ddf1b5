"""Softmax and LogSoftmax."""

import math

from edgeinfer.generator.graph import Node, Tensor
from edgeinfer.generator.ops.lines import line_fields, memory_order
from edgeinfer.generator.ops.operands import float_input, reshape
from edgeinfer.generator.ops.registry import lowers, reads
from edgeinfer.generator.ops.source import Source
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.program import Op


@reads("Softmax", "LogSoftmax", limits="Float32.")
def read_softmax(source: Source) -> Tensor:
    x = float_input(source, 0, 1)
    flattens = source.opset < 13
    axis = source.axis(source.attribute("axis", 1 if flattens else -1), len(x.shape))
    shape = x.shape
    if flattens and math.prod(shape[axis + 1 :]) != 1:
        shape = (*shape[:axis], math.prod(shape[axis:]))
    log = source.op_type == "LogSoftmax"
    y = source.emit("Softmax", [reshape(source, x, shape)], shape, axis=axis, log=log)
    return reshape(source, y, x.shape)


@lowers("Softmax")
def lower_softmax(builder: Builder, node: Node) -> None:
    x, y, axis = node.input(0), node.output, node.attributes["axis"]
    x_view = builder.view(x)
    y_view = builder.output(y, memory_order(x_view))
    fields = line_fields(x_view, y_view, axis) | {"log": node.attributes["log"]}
    op = Op("Softmax", "ei/ops/softmax.h", fields)
    builder.call(node, op, "softmax", [(x, x_view)], [(y, y_view)], flops=4 * x.size)
