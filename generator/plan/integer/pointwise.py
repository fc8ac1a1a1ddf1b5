"""Lowers 8-bit additions and tables."""

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.machine import Machine
from edgeinfer.generator.plan.copy import loops_over
from edgeinfer.generator.plan.integer.numbers import encoding_field, ratios
from edgeinfer.generator.plan.ops.lines import memory_order
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Argument, Op
from edgeinfer.generator.view import Space, View


@lowers(ops.IntegerAdd)
def _lower_add(builder: Builder, node: Node[ops.IntegerAdd]) -> None:
    left, right = node.op.left, node.op.right
    result, limits = node.op.result, node.op.activation
    scales = np.array([left.scale, right.scale])
    fields: dict[str, Argument] = {
        "left_encoding": encoding_field(builder, f"{node.name}:left", left),
        "right_encoding": encoding_field(builder, f"{node.name}:right", right),
        "output_encoding": encoding_field(builder, node.name, result, limits),
        "ratios": builder.weight(f"{node.name}:ratios", ratios(node, scales, result)),
    }
    _by_rows(builder, node, "int8 add", ("left", "right"), fields)


@lowers(ops.IntegerTable)
def _lower_table(builder: Builder, node: Node[ops.IntegerTable]) -> None:
    table = builder.weight(f"{node.name}:table", node.op.table)
    _by_rows(builder, node, "int8 table", ("input",), {"table": table})


def _by_rows(
    builder: Builder, node: Node, kernel: str, roles: tuple[str, ...], fields: dict[str, Argument]
) -> None:
    inputs, result = node.operands, node.output
    order = memory_order(builder.view(inputs[0]))
    sources = [builder.view(tensor) for tensor in inputs]
    target = builder.output(result, order)
    if not _are_rows([target, *sources]):
        sources = [builder.dense(node, tensor, order) for tensor in inputs]
    if not _are_rows([target, *sources]):
        target = builder.output(result, order, dense=True)
    rows, columns = loops_over([target, *sources])
    places = zip(("output", *roles), (target, *sources), rows.strides, strict=True)
    fields = {
        "rows": rows.length,
        "columns": columns.length,
        **{role: (view, pitch) for role, view, pitch in places},
        **fields,
    }
    layout = (target.dtype, target.strides, Space.ARENA)
    alike = [view for view in sources if (view.dtype, view.strides, view.buffer.space) == layout]
    read = sum(tensor.nbytes for tensor in inputs)
    builder.call(
        node,
        Op(type(node.op).__name__, "ei/integer/pointwise.h", fields),
        kernel,
        list(zip(inputs, sources, strict=True)),
        [(result, target)],
        in_place=(alike[0], target) if alike else None,
        flops=result.size,
        dram_bytes=Machine(builder.profile).activation_traffic(read, result.nbytes),
    )


def _are_rows(views: list[View]) -> bool:
    *outer, inner = loops_over(views)
    return len(outer) == 1 and (inner.length == 1 or set(inner.strides) == {1})
