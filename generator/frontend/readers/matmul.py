"""Gemm, MatMul and Det. A constant matrix on the right makes a dense layer."""

from dataclasses import replace

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.agreement import assumed, broadcasting, common_length
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    derived,
    flag,
    float_input,
    rearranged,
    require_broadcasts,
    require_finite,
    reshape,
    transpose,
)
from edgeinfer.generator.frontend.readers.reduce import emit_reduce
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Tensor, format_shape
from edgeinfer.generator.ops import Function
from edgeinfer.generator.ops.rules import broadcast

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
        y = _scaled(source, emit_matmul(source, a, b), alpha)
    elif c is not None and c.value is not None and c.shape[:-1] in ((), (1,)) and b.size:
        require_finite(source.input(2))
        bias = rearranged(c, lambda array: np.broadcast_to(array.reshape(-1), shape[1:]))
        return emit_matmul(source, a, _scaled(source, b, alpha), bias)
    else:
        y = emit_matmul(source, a, _scaled(source, b, alpha))
    return y if c is None else source.emit(Function.ADD, [y, c], shape)


@reads("MatMul", limits="Finite weights. On integers, every product is stored.")
def read_matmul(source: Source) -> Tensor:
    a, b = source.input(0), source.input(1)
    if not (a.dtype == b.dtype and a.dtype.kind in "iu" and a.shape and b.shape):
        a, b = float_input(source, 0, 1), float_input(source, 1, 1)
    require_finite(a, b)
    rows, columns = a.shape[-2:-1], b.shape[1:][-1:]
    y = emit_matmul(
        source,
        a if rows else reshape(source, a, (1, a.size)),
        b if columns else reshape(source, b, (b.size, 1)),
    )
    return reshape(source, y, y.shape[:-2] + rows + columns)


@reads("Det", limits="Float32.")
def read_determinant(source: Source) -> Tensor:
    x = float_input(source, 0, 2)
    if x.shape[-1] != x.shape[-2] or not x.shape[-1]:
        raise Refusal(f"expected square matrices, got {format_shape(x.shape)}")
    return source.emit(ops.Determinant(), [x], x.shape[:-2])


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
    return source.emit(Function.MUL, [tensor, derived(source, "factor", factor)], tensor.shape)


def emit_matmul(source: Source, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    operands = f"{format_shape(a.shape)} times {format_shape(b.shape)}"
    if (depth := common_length(a.shape[-1], b.shape[-2])) is not None:
        a = assumed(source, a, {len(a.shape) - 1: depth})
        b = assumed(source, b, {len(b.shape) - 2: depth})
        a, b = broadcasting(source, [a, b], ignored=2)
    if a.shape[-1] != b.shape[-2]:
        raise Refusal(
            f"expected {b.shape[-2]} columns on the left, got {a.shape[-1]} in {operands}"
        )
    if (batch := broadcast(a.shape[:-2], b.shape[:-2])) is None:
        raise Refusal(f"expected batch axes that broadcast, got {operands}")
    shape = (*batch, a.shape[-2], b.shape[-1])
    if a.shape[-1] == 0:  # A sum of no terms.
        return Tensor.constant(source.origin.name, np.broadcast_to(a.dtype.type(0), shape))
    if a.dtype.kind != "f":
        left = reshape(source, a, (*a.shape, 1))
        right = reshape(source, b, (*b.shape[:-2], 1, *b.shape[-2:]))
        terms = apply(source, Function.MUL, left, right)
        return reshape(source, emit_reduce(source, terms, "sum", (len(shape) - 1,)), shape)
    if b.value is None or b.size == 0 or any(length != 1 for length in b.shape[:-2]):
        return source.emit(ops.MatMul(), [a, b], shape)
    w = rearranged(b, lambda array: array.reshape(b.shape[-2:]).T)
    y = source.emit(ops.Dense(), [a, w, bias], (*a.shape[:-1], shape[-1]))
    return reshape(source, y, shape)
