"""Lowers 8-bit pools."""

import math

import numpy as np

from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.operands import slide_fields
from edgeinfer.generator.plan.integer.numbers import encoding_field, ratios
from edgeinfer.generator.plan.integer.operands import image
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Argument, Op
from edgeinfer.generator.view import channels_last


@lowers("IntegerMaxPool")
def _lower_max_pool(builder: Builder, node: Node) -> None:
    _pool(builder, node, "int8 max pool", {"is_signed": node.output.dtype.kind == "i"})


@lowers("IntegerAveragePool")
def _lower_average_pool(builder: Builder, node: Node) -> None:
    (source,), attributes = node.attributes["encodings"], node.attributes
    fields: dict[str, Argument] = {
        "input_encoding": encoding_field(builder, f"{node.name}:input", source),
        "output_encoding": encoding_field(
            builder, node.name, attributes["result"], attributes["limits"]
        ),
        "ratio": builder.weight(f"{node.name}:ratio", ratios(node, np.array([source.scale]))),
    }
    if pads := attributes["counted_pads_after"]:
        fields |= {"counts_padding": True, "pad_below": pads[0], "pad_right": pads[1]}
    _pool(builder, node, "int8 average pool", fields)


def _pool(builder: Builder, node: Node, kernel: str, fields: dict[str, Argument]) -> None:
    x, y, window = node.input(0), node.output, node.attributes["window"]
    source = builder.contiguous(node, x, channels_last(4))
    target = builder.output(y, channels_last(4))
    fields = {"input": image(source), "output": image(target), **slide_fields(window), **fields}
    builder.call(
        node,
        Op(node.op, "ei/integer/pool.h", fields),
        kernel,
        [(x, source)],
        [(y, target)],
        flops=y.size * math.prod(window.kernel),
        strides=window.strides,
    )
