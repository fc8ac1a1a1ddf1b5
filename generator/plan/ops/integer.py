"""Lowers 8-bit additions, gates, tables, average pools and softmaxes, and dynamic quantisation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import FLOAT, Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import requantisation
from edgeinfer.generator.plan.conv.machine import Machine
from edgeinfer.generator.plan.conv.parameters import Addition, Encoding, Sliding
from edgeinfer.generator.plan.copy import Axes, loops_over
from edgeinfer.generator.plan.ops.lines import ending_in, memory_order, other_loops
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Image, Parameters
from edgeinfer.generator.view import Space, View, channels_last

# The first element, and the pitch.
_Rows = tuple[View, int]
# As kSoftmaxLines.
_SOFTMAX_LINES = 8


@dataclass(frozen=True, kw_only=True)
class _Pointwise(Parameters):
    header = "ei/integer/pointwise.h"

    rows: int
    columns: int
    output: _Rows


@dataclass(frozen=True, kw_only=True)
class IntegerAdd(_Pointwise):
    left: _Rows
    right: _Rows
    addition: Addition


@dataclass(frozen=True, kw_only=True)
class IntegerMultiply(_Pointwise):
    left: _Rows
    right: _Rows
    left_encoding: Encoding
    right_encoding: Encoding
    output_encoding: Encoding
    ratio: View


@dataclass(frozen=True, kw_only=True)
class IntegerTable(_Pointwise):
    input: _Rows
    table: View


@dataclass(frozen=True, kw_only=True)
class IntegerAveragePool(Sliding):
    header = "ei/integer/average_pool.h"
    uses_scratch = False

    input_encoding: Encoding
    output_encoding: Encoding
    ratio: View
    counts_padding: bool = False
    pad_below: int = 0
    pad_right: int = 0


@dataclass(frozen=True, kw_only=True)
class IntegerSoftmax(Parameters):
    header = "ei/integer/softmax.h"
    uses_scratch = True

    input: View
    output: View
    outer: Axes
    length: int
    input_encoding: Encoding
    output_encoding: Encoding
    scales: View


@dataclass(frozen=True, kw_only=True)
class DynamicQuantize(Parameters):
    header = "ei/integer/dynamic_quantize.h"

    rows: int
    columns: int
    input: View
    output: View
    input_pitch: int = 0
    output_pitch: int = 0
    scale: View
    zero_point: View
    is_signed: bool = False


@lowers(ops.DynamicQuantize)
def _lower_dynamic_quantize(builder: Builder, node: Node) -> None:
    x, (y, scale, zero_point) = node.input(0), node.outputs
    source, order = builder.view(x), memory_order(builder.view(x))
    target = builder.output(y, order, dense=True)
    if not _are_rows([target, source]):
        source = builder.dense(node, x, order)
    rows, columns = loops_over([target, source])
    op = DynamicQuantize(
        rows=rows.length,
        columns=columns.length,
        input=source,
        output=target,
        input_pitch=rows.strides[1],
        output_pitch=rows.strides[0],
        scale=builder.output(scale),
        zero_point=builder.output(zero_point),
        is_signed=y.dtype.kind == "i",
    )
    builder.call(
        node,
        op,
        "quantise by range",
        [(x, source)],
        [(y, target), (scale, op.scale), (zero_point, op.zero_point)],
        takes_empty=True,
        flops=3 * x.size,
        dram_bytes=Machine(builder.profile).activation_traffic(x.nbytes, y.nbytes),
    )


@lowers(ops.IntegerAdd)
def _lower_add(builder: Builder, node: Node[ops.IntegerAdd]) -> None:
    addition = requantisation.addition(builder, node, node.op)

    def parameters(rows: int, columns: int, places: list[_Rows]) -> Parameters:
        output, left, right = places
        return IntegerAdd(
            rows=rows, columns=columns, output=output, left=left, right=right, addition=addition
        )

    _by_rows(builder, node, "int8 add", parameters)


@lowers(ops.IntegerGate)
def _lower_gate(builder: Builder, node: Node[ops.IntegerGate]) -> None:
    op, name = node.op, node.name
    # Two small scales' product may be too small for a float32.
    scale = np.array([float(op.input.scale) * float(op.gate.scale)])
    ratio = requantisation.ratios(node, scale, op.result).astype(FLOAT)

    def parameters(rows: int, columns: int, places: list[_Rows]) -> Parameters:
        output, left, right = places
        return IntegerMultiply(
            rows=rows,
            columns=columns,
            output=output,
            left=left,
            right=right,
            left_encoding=requantisation.encoding(builder, f"{name}:input", op.input),
            right_encoding=requantisation.encoding(builder, f"{name}:gate", op.gate),
            output_encoding=requantisation.encoding(builder, name, op.result, op.activation),
            ratio=builder.weight(f"{name}:ratio", ratio),
        )

    _by_rows(builder, node, "int8 multiply", parameters, along=[op.axis])


@lowers(ops.IntegerTable)
def _lower_table(builder: Builder, node: Node[ops.IntegerTable]) -> None:
    table = builder.weight(f"{node.name}:table", node.op.table)

    def parameters(rows: int, columns: int, places: list[_Rows]) -> Parameters:
        output, source = places
        return IntegerTable(rows=rows, columns=columns, output=output, input=source, table=table)

    _by_rows(builder, node, "int8 table", parameters)


@lowers(ops.IntegerAveragePool)
def _lower_average_pool(builder: Builder, node: Node[ops.IntegerAveragePool]) -> None:
    x, y, pool = node.input(0), node.output, node.op
    source = builder.contiguous(node, x, channels_last(4))
    target = builder.output(y, channels_last(4))
    ratio = requantisation.ratios(node, np.array([pool.input.scale]), pool.result)
    below, right = pool.counted_pads_after or (0, 0)
    op = IntegerAveragePool(
        input=Image.of(source),
        output=Image.of(target),
        window=pool.window,
        input_encoding=requantisation.encoding(builder, f"{node.name}:input", pool.input),
        output_encoding=requantisation.encoding(builder, node.name, pool.result, pool.activation),
        ratio=builder.weight(f"{node.name}:ratio", ratio),
        counts_padding=pool.counted_pads_after is not None,
        pad_below=below,
        pad_right=right,
    )
    builder.call(
        node,
        op,
        "int8 average pool",
        [(x, source)],
        [(y, target)],
        precision="int8",
        flops=y.size * math.prod(pool.window.kernel),
        strides=pool.window.strides,
    )


@lowers(ops.IntegerSoftmax)
def _lower_softmax(builder: Builder, node: Node[ops.IntegerSoftmax]) -> None:
    x, y, softmax = node.input(0), node.output, node.op
    order, length = ending_in(builder.view(x).order, [softmax.axis]), x.shape[softmax.axis]
    source, target = builder.contiguous(node, x, order), builder.output(y, order)
    steps_in_one = requantisation.ratios(node, np.ones(1, FLOAT), softmax.result)
    op = IntegerSoftmax(
        input=source,
        output=target,
        outer=Axes.of(other_loops([source, target], [softmax.axis])),
        length=length,
        input_encoding=requantisation.encoding(builder, f"{node.name}:input", softmax.input),
        output_encoding=requantisation.encoding(builder, node.name, softmax.result),
        scales=builder.weight(f"{node.name}:scales", np.append(softmax.input.scale, steps_in_one)),
    )
    builder.call(
        node,
        op,
        "int8 softmax",
        [(x, source)],
        [(y, target)],
        precision="int8",
        flops=4 * x.size,
        scratch_bytes=4 * min(_SOFTMAX_LINES * length, x.size),
    )


def _by_rows(
    builder: Builder,
    node: Node,
    kernel: str,
    parameters: Callable[[int, int, list[_Rows]], Parameters],
    along: Sequence[int] = (),
) -> None:
    """Rows run `along` that axis, if one is given. An input may repeat its row."""
    inputs, result = node.operands, node.output
    order = ending_in(memory_order(builder.view(inputs[0])), along)
    sources = [builder.view(tensor) for tensor in inputs]
    target = builder.output(result, order)

    def views() -> list[View]:
        return [target, *(view.broadcast(result.shape) for view in sources)]

    if not _are_rows(views()):
        sources = [builder.dense(node, tensor, order) for tensor in inputs]
    if not _are_rows(views()):
        target = builder.output(result, order, dense=True)
    rows, columns = loops_over(views())
    places = list(zip((target, *sources), rows.strides, strict=True))
    layout = (target.dtype, target.shape, target.strides, Space.ARENA)
    alike = [v for v in sources if (v.dtype, v.shape, v.strides, v.buffer.space) == layout]
    read = sum(tensor.nbytes for tensor in inputs)
    builder.call(
        node,
        parameters(rows.length, columns.length, places),
        kernel,
        list(zip(inputs, sources, strict=True)),
        [(result, target)],
        precision="int8",
        in_place=(alike[0], target) if alike else None,
        flops=result.size,
        dram_bytes=Machine(builder.profile).activation_traffic(read, result.nbytes),
    )


def _are_rows(views: list[View]) -> bool:
    *outer, inner = loops_over(views)
    return len(outer) == 1 and (inner.length == 1 or set(inner.strides) == {1})
