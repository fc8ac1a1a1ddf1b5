"""Operators on quantised tensors. Each is read as its float operator between a Dequantize and a
Quantize, so that the passes meet one form of quantised model."""

from typing import Any

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.fused import (
    in_channels_first,
    in_channels_last,
    with_bias,
)
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    broadcast_shape,
    flag,
    function_named,
    reshape,
)
from edgeinfer.generator.frontend.readers.quantize import dequantize, parameters, quantize
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import BOOL, BYTES, FLOAT, INT32, Array, Tensor
from edgeinfer.generator.limits import MAX_TENSOR_BYTES, format_bytes
from edgeinfer.generator.ops import Function

_WINDOW = ("auto_pad", "kernel_shape", "pads", "strides")
_LIMITS = "8-bit integers; float32 scales."


def _operand(source: Source, index: int, axis: int | None = None) -> Tensor:
    """The float value of the tensor at `index`, whose scale and zero point follow it."""
    x = source.input(index)
    if x.dtype not in BYTES:
        raise Refusal(f"expected {x.name!r} as int8 or uint8, got {x.dtype}")
    return source.folded(dequantize(source, x, *parameters(source, index + 1, x, x.dtype, axis)))


def _result(source: Source, y: Tensor, index: int, like: int = 0) -> Tensor:
    """`y` by the scale at `index`. With no zero point, it has the type of the input at `like`."""
    dtype = (source.optional(index + 1) or source.input(like)).dtype
    return quantize(source, y, *parameters(source, index, y, dtype))


def _bias(source: Source, index: int, factor: float = 1.0) -> Tensor | None:
    """Integers in steps of the product of the two operands' scales."""
    bias = source.optional(index)
    if bias is None:
        return None
    if bias.dtype != INT32:
        raise Refusal(f"expected the bias {bias.name!r} as int32, got {bias.dtype}")
    x_scale, w_scale = source.input(1), source.input(4)
    w_scale = reshape(source, w_scale, (w_scale.size,) if w_scale.size > 1 else ())
    scale = apply(source, Function.MUL, reshape(source, x_scale, ()), w_scale)
    if factor != 1:
        scale = apply(source, Function.MUL, scale, source.literal(factor, scale.dtype))
    inputs = [bias, scale, source.literal(0, INT32)]
    shape = broadcast_shape(bias.shape, scale.shape)
    return source.folded(source.emit(ops.Dequantize(), inputs, shape, scale.dtype))


@reads("QLinearConv", "com.microsoft.QLinearConv", limits=f"{_LIMITS} As Conv.")
def read_qlinear_conv(source: Source) -> Tensor:
    source.require_inputs(8, 9)
    x, channels_last = _operand(source, 0), flag(source, "channels_last")
    x = in_channels_first(source, x) if channels_last else x
    inputs = [x, _operand(source, 3, axis=0), _bias(source, 8)]
    window, groups = (
        source.attributes_among(*_WINDOW, "dilations"),
        source.typed_attribute("group", 1),
    )
    y = _result(source, source.read_as("Conv", inputs, group=groups, **window), 6)
    return in_channels_last(source, y) if channels_last else y


@reads("QLinearMatMul", limits=_LIMITS)
def read_qlinear_matmul(source: Source) -> Tensor:
    inputs = [_operand(source, 0, axis=-2), _operand(source, 3, axis=-1)]
    return _result(source, source.read_as("MatMul", inputs), 6)


@reads("com.microsoft.QGemm", limits=_LIMITS)
def read_qgemm(source: Source) -> Tensor:
    source.require_inputs(6, 9)
    alpha = source.typed_attribute("alpha", 1.0)
    b = _operand(source, 3, axis=0 if flag(source, "transB") else 1)
    inputs = [_operand(source, 0), b, _bias(source, 6, alpha)]
    y = source.read_as("Gemm", inputs, alpha=alpha, **source.attributes_among("transA", "transB"))
    return _result(source, y, 7) if source.optional(7) else y


@reads("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul", limits=_LIMITS)
def read_qlinear_binary(source: Source) -> Tensor:
    source.require_inputs(7, 8)
    op = function_named(source.op_type.removeprefix("QLinear"))
    return _result(source, apply(source, op, _operand(source, 0), _operand(source, 3)), 6)


@reads("com.microsoft.QLinearSigmoid", "com.microsoft.QLinearLeakyRelu", limits=_LIMITS)
def read_qlinear_activation(source: Source) -> Tensor:
    source.require_inputs(4, 5)
    op = source.op_type.removeprefix("QLinear")
    attributes: dict[str, Any] = {}
    if op == "LeakyRelu":
        attributes["alpha"] = source.typed_attribute("alpha", 0.01)
    return _result(source, source.read_as(op, [_operand(source, 0)], **attributes), 3)


@reads("com.microsoft.QLinearSoftmax", limits=_LIMITS)
def read_qlinear_softmax(source: Source) -> Tensor:
    source.require_inputs(4, 5)
    x, axis = _operand(source, 0), source.typed_attribute("axis", -1)
    y = source.read_as("Softmax", [x], opset=source.typed_attribute("opset", 13), axis=axis)
    return _result(source, y, 3)


@reads("com.microsoft.QLinearAveragePool", "com.microsoft.QLinearGlobalAveragePool", limits=_LIMITS)
def read_qlinear_pool(source: Source) -> Tensor:
    source.require_inputs(4, 5)
    x, op = _operand(source, 0), source.op_type.removeprefix("QLinear")
    if channels_last := flag(source, "channels_last"):
        x = in_channels_first(source, x)
    names = (*_WINDOW, "ceil_mode", "count_include_pad") if op == "AveragePool" else ()
    y = _result(source, source.read_as(op, [x], **source.attributes_among(*names)), 3)
    return in_channels_last(source, y) if channels_last else y


@reads("com.microsoft.QLinearConcat", limits=_LIMITS)
def read_qlinear_concat(source: Source) -> Tensor:
    count = len(source.inputs)
    if count < 5 or count % 3 != 2:
        raise Refusal(f"expected 2 inputs and then 3 for each part, got {count}")
    source.attribute("axis")
    parts = [_operand(source, index) for index in range(2, count, 3)]
    y = source.read_as("Concat", parts, axis=source.typed_attribute("axis", 0))
    return _result(source, y, 0, like=2)


@reads("com.microsoft.QLinearWhere", limits=_LIMITS)
def read_qlinear_where(source: Source) -> Tensor:
    source.require_inputs(9, 9)
    if (condition := source.input(0)).dtype != BOOL:
        raise Refusal(f"expected truth values as the condition, got {condition.dtype}")
    y = source.read_as("Where", [condition, _operand(source, 1), _operand(source, 4)])
    return _result(source, y, 7, like=1)


@reads("com.microsoft.MatMulNBits", limits="Constant weights of 2, 4 or 8 bits, stored as floats.")
def read_matmul_n_bits(source: Source) -> Tensor:
    source.require_inputs(3, 6)
    source.attribute("accuracy_level", 0)  # The least that will do.
    depth, count = source.typed_attribute("K", 0), source.typed_attribute("N", 0)
    bits, block = source.typed_attribute("bits", 4), source.typed_attribute("block_size", 0)
    if bits not in (2, 4, 8) or min(depth, count, block) < 1 or source.optional(4):
        raise Refusal("expected 2, 4 or 8 bits, positive K, N and block_size, and no g_idx")
    blocks = -(-depth // block)

    def unpacked(index: int, role: str, length: int) -> Array:
        packed = source.constant(index, role).reshape(count, -1)
        if packed.dtype != np.uint8 or packed.shape[1] != -(-length * bits // 8):
            raise Refusal(f"expected {role} as {count} rows of {length} packed values")
        shifts = np.arange(0, 8, bits, dtype=np.uint8)
        values: Array = (packed[..., None] >> shifts) & ((1 << bits) - 1)
        return values.reshape(count, -1)[:, :length].astype(FLOAT)

    if (nbytes := count * blocks * block * FLOAT.itemsize) > MAX_TENSOR_BYTES:
        raise Refusal(f"its weights take {format_bytes(nbytes)}, over the limit for one tensor")
    weights = unpacked(1, "weights", blocks * block).reshape(count, blocks, block)
    if (zero_points := source.optional(3)) is None:
        weights -= 1 << bits - 1
    elif zero_points.dtype == FLOAT:
        weights -= source.constant(3, "zero points").reshape(count, blocks, 1)
    else:
        weights -= unpacked(3, "zero points", blocks)[..., None]
    weights *= source.constant(2, "scales").reshape(count, blocks, 1)
    matrix = source.literal(weights.reshape(count, -1)[:, :depth].T, FLOAT)
    return with_bias(source, source.read_as("MatMul", [source.input(0), matrix]), 5)
