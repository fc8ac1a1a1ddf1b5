"""Lowers 8-bit pools."""

import math

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.operands import slide_fields
from edgeinfer.generator.plan.integer.numbers import encoding_field, ratios
from edgeinfer.generator.plan.integer.operands import image
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Argument, Op
from edgeinfer.generator.view import channels_last


def lower_max_pool(builder: Builder, node: Node[ops.MaxPool2d]) -> None:
    _pool(
        builder,
        node,
        "IntegerMaxPool",
        "int8 max pool",
        {"is_signed": node.output.dtype.kind == "i"},
    )


@lowers(ops.IntegerAveragePool)
def _lower_average_pool(builder: Builder, node: Node[ops.IntegerAveragePool]) -> None:
    source, result = node.op.input, node.op.result
    fields: dict[str, Argument] = {
        "input_encoding": encoding_field(builder, f"{node.name}:input", source),
        "output_encoding": encoding_field(builder, node.name, result, node.op.activation),
        "ratio": builder.weight(
            f"{node.name}:ratio", ratios(node, np.array([source.scale]), result)
        ),
    }
    if pads := node.op.counted_pads_after:
        fields |= {"counts_padding": True, "pad_below": pads[0], "pad_right": pads[1]}
    _pool(builder, node, "IntegerAveragePool", "int8 average pool", fields)


def _pool(
    builder: Builder,
    node: Node[ops.MaxPool2d | ops.IntegerAveragePool],
    struct: str,
    kernel: str,
    fields: dict[str, Argument],
) -> None:
    x, y, window = node.input(0), node.output, node.op.window
    source = builder.contiguous(node, x, channels_last(4))
    target = builder.output(y, channels_last(4))
    fields = {"input": image(source), "output": image(target), **slide_fields(window), **fields}
    builder.call(
        node,
        Op(struct, "ei/integer/pool.h", fields),
        kernel,
        [(x, source)],
        [(y, target)],
        flops=y.size * math.prod(window.kernel),
        strides=window.strides,
    )
