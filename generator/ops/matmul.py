"""Gemm and MatMul. A constant matrix on the right makes a dense layer."""

from dataclasses import replace

import numpy as np

from edgeinfer.generator.graph import Node, Tensor, format_shape
from edgeinfer.generator.ops.lines import axes_op
from edgeinfer.generator.ops.operands import (
    derived,
    flag,
    float_input,
    rearranged,
    require_broadcasts,
    require_finite,
    reshape,
    transpose,
)
from edgeinfer.generator.ops.registry import lowers, reads
from edgeinfer.generator.ops.source import Refusal, Source
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import merged_loops
from edgeinfer.generator.program import Argument, Op
from edgeinfer.generator.view import Order, View

_LIMITS = "Float32; finite weights."


@reads("Gemm", limits=_LIMITS)
def read_gemm(source: Source) -> Tensor:
    a, b = _matrix(source, 0, "transA"), _matrix(source, 1, "transB")
    c = float_input(source, 2) if source.optional(2) else None
    alpha, beta = source.attribute("alpha", 1.0), source.attribute("beta", 1.0)
    shape = (a.shape[0], b.shape[1])
    require_finite(b)
    if c is not None:
        require_broadcasts(c, "C", shape)
    c = _scaled(source, c, beta) if c is not None and beta != 0 else None
    if b.value is None:
        y = _scaled(source, emit_product(source, a, b), alpha)
    elif c is not None and c.value is not None and c.shape[:-1] in ((), (1,)) and b.size:
        require_finite(source.input(2))
        bias = rearranged(c, lambda array: np.broadcast_to(array.reshape(-1), shape[1:]))
        return emit_product(source, a, _scaled(source, b, alpha), bias)
    else:
        y = emit_product(source, a, _scaled(source, b, alpha))
    return y if c is None else source.emit("Add", [y, c], shape)


@reads("MatMul", limits=_LIMITS)
def read_matmul(source: Source) -> Tensor:
    a, b = float_input(source, 0, 1), float_input(source, 1, 1)
    require_finite(a, b)
    rows, columns = a.shape[-2:-1], b.shape[1:][-1:]
    y = emit_product(
        source,
        a if rows else reshape(source, a, (1, a.size)),
        b if columns else reshape(source, b, (b.size, 1)),
    )
    return reshape(source, y, y.shape[:-2] + rows + columns)


def _matrix(source: Source, index: int, transposed: str) -> Tensor:
    tensor = float_input(source, index)
    if len(tensor.shape) != 2:
        raise Refusal(f"expected a matrix, got {tensor.name!r} of {format_shape(tensor.shape)}")
    return transpose(source, tensor, (1, 0)) if flag(source, transposed) else tensor


def _scaled(source: Source, tensor: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return tensor
    if tensor.value is not None:
        scaled = Tensor.constant(tensor.name, np.asarray(tensor.value * np.float32(factor)))
        if integers := tensor.quantised:
            scaled.quantised = replace(integers, scale=integers.scale * np.float32(factor))
        return scaled
    return source.emit("Mul", [tensor, derived(source, "factor", factor)], tensor.shape)


def emit_product(source: Source, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    operands = f"{format_shape(a.shape)} times {format_shape(b.shape)}"
    if a.shape[-1] != b.shape[-2]:
        raise Refusal(
            f"expected {b.shape[-2]} columns on the left, got {a.shape[-1]} in {operands}"
        )
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise Refusal(f"expected batch axes that broadcast, got {operands}") from None
    shape = (*batch, a.shape[-2], b.shape[-1])
    if a.shape[-1] == 0:  # A sum of no terms.
        return Tensor.constant(source.origin.name, np.broadcast_to(np.float32(0), shape))
    if b.value is None or b.size == 0 or any(length != 1 for length in b.shape[:-2]):
        return source.emit("MatMul", [a, b], shape)
    w = rearranged(b, lambda array: array.reshape(b.shape[-2:]).T)
    return reshape(source, source.emit("Dense", [a, w, bias], (*a.shape[:-1], shape[-1])), shape)


def batched(view: View, batch: tuple[int, ...]) -> View:
    return view.broadcast(batch + view.shape[-2:])


def right_matrix(view: View) -> Op:
    fields: dict[str, Argument] = {
        "data": view,
        "depth": view.shape[-2],
        "columns": view.shape[-1],
        "depth_step": view.strides[-2],
        "column_step": view.strides[-1],
    }
    return Op("RightMatrix", "ei/ops/matmul.h", fields)


def with_contiguous_rows(builder: Builder, node: Node, tensor: Tensor) -> View:
    return builder.contiguous(node, tensor, tuple(range(len(tensor.shape))))


def product_order(builder: Builder, y: Tensor) -> Order:
    """Attention puts its heads back side by side, which is free if they are written that way."""
    reader, last = builder.links.sole_reader(y), len(y.shape) - 1
    if reader and reader.op == "Transpose" and reader.attributes["perm"][-1] == last:
        return tuple(reader.attributes["perm"])
    return tuple(range(last + 1))


@lowers("MatMul")
def lower_matmul(builder: Builder, node: Node) -> None:
    a, b, y = node.input(0), node.input(1), node.output
    batch, (depth, columns) = y.shape[:-2], b.shape[-2:]
    a_view, b_view = with_contiguous_rows(builder, node, a), builder.view(b)
    y_view = builder.output(y, product_order(builder, y))
    tile = builder.profile.tile_channels
    # A packed block takes about an eighth of L2, which several cores may share.
    panels = max(builder.profile.l2_kib * 1024 // 8 // (4 * depth * tile), 1)
    block = min(panels, -(-columns // tile)) * tile
    views = [batched(a_view, batch), batched(b_view, batch), y_view]
    fields: dict[str, Argument] = {
        "left": a_view,
        "right": right_matrix(b_view),
        "output": y_view,
        "batch": axes_op(merged_loops(views, range(len(batch)))),
        "rows": y.shape[-2],
        "left_step": a_view.strides[-2],
        "output_step": y_view.strides[-2],
        "block_columns": block,
    }
    builder.call(
        node,
        Op("MatMul", "ei/ops/matmul.h", fields),
        "matrix product",
        [(a, a_view), (b, b_view)],
        [(y, y_view)],
        scratch_bytes=4 * depth * block,
        flops=2 * y.size * depth,
    )
