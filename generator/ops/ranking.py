"""ArgMax, ArgMin and TopK."""

import numpy as np

from edgeinfer.generator.graph import Node, Tensor
from edgeinfer.generator.ops.lines import (
    axes_op,
    element_type,
    memory_order,
    other_loops,
    split_run,
)
from edgeinfer.generator.ops.operands import flag, one_integer, reshape
from edgeinfer.generator.ops.registry import lowers, reads
from edgeinfer.generator.ops.source import Refusal, Source
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.program import Argument, Op

_INDEX = np.dtype(np.int64)


@reads("ArgMax", "ArgMin")
def read_arg_best(source: Source) -> Tensor:
    x = source.input(0)
    axis = source.axis(source.attribute("axis", 0), len(x.shape))
    if x.shape[axis] == 0:
        raise Refusal(f"expected values along axis {axis}, got none")
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    largest, last = source.op_type == "ArgMax", flag(source, "select_last_index")
    shape = (*before, 1, *after)
    y = source.emit("ArgBest", [x], shape, _INDEX, axis=axis, largest=largest, last=last)
    return y if flag(source, "keepdims", True) else reshape(source, y, before + after)


@reads("TopK", limits="Constant K.")
def read_top_k(source: Source) -> list[Tensor]:
    x = source.input(0)
    axis = source.axis(source.attribute("axis", -1), len(x.shape))
    k = source.attribute("k") if source.opset < 10 else one_integer(source, 1, "K")
    if not 0 <= k <= x.shape[axis]:
        raise Refusal(f"expected K from 0 to {x.shape[axis]}, got {k}")
    flag(source, "sorted", True)  # Where any order will do, so does the sorted one.
    shape = (*x.shape[:axis], k, *x.shape[axis + 1 :])
    results = [(shape, x.dtype), (shape, _INDEX)]
    return source.emit_many("TopK", [x], results, axis=axis, largest=flag(source, "largest", True))


@lowers("ArgBest")
def lower_arg_best(builder: Builder, node: Node) -> None:
    x, y, axis = node.input(0), node.output, node.attributes["axis"]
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
        "largest": node.attributes["largest"],
        "last": node.attributes["last"],
    }
    op = Op(f"ArgBest<{element_type(x.dtype)}>", "ei/ops/arg_best.h", fields)
    kernel = "arg max" if node.attributes["largest"] else "arg min"
    builder.call(node, op, kernel, [(x, x_view)], [(y, y_view)])


@lowers("TopK")
def lower_top_k(builder: Builder, node: Node) -> None:
    x, axis = node.input(0), node.attributes["axis"]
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
        "largest": node.attributes["largest"],
    }
    op = Op(f"TopK<{element_type(x.dtype)}>", "ei/ops/top_k.h", fields)
    builder.call(node, op, "top k", [(x, x_view)], writes, scratch_bytes=8 * values.shape[axis])
