"""Operators on quantised tensors. Each is read as its float operator between a Dequantize and a
Quantize, so that the passes meet one form of quantised model."""

from typing import Any

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    broadcast_shape,
    flag,
    function_named,
    reshape,
    transpose,
)
from edgeinfer.generator.frontend.readers.quantize import dequantize, parameters, quantize
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import BOOL, BYTES, INT32, Tensor, format_shape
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


@reads("QLinearConv", limits=f"{_LIMITS} As Conv.")
def read_qlinear_conv(source: Source) -> Tensor:
    inputs = [_operand(source, 0), _operand(source, 3, axis=0), _bias(source, 8)]
    attributes = source.attributes_among(*_WINDOW, "dilations", "group")
    return _result(source, source.read_as("Conv", inputs, **attributes), 6)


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
    rank, channels_last = len(x.shape), flag(source, "channels_last")
    if rank < 3:
        raise Refusal(f"expected at least 3 axes, got shape {format_shape(x.shape)}")
    if channels_last:
        x = transpose(source, x, (0, rank - 1, *range(1, rank - 1)))
    names = (*_WINDOW, "ceil_mode", "count_include_pad") if op == "AveragePool" else ()
    y = _result(source, source.read_as(op, [x], **source.attributes_among(*names)), 3)
    return transpose(source, y, (0, *range(2, rank), 1)) if channels_last else y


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
