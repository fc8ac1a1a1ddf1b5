"""Checks and small rewrites that the readers of the computing operators share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.agreement import assumed, broadcasting
from edgeinfer.generator.frontend.readers.source import NeedsFloat, Refusal, Source
from edgeinfer.generator.graph import FLOAT, INT64, Array, Shape, Tensor, format_shape
from edgeinfer.generator.ops import Function
from edgeinfer.generator.ops.rules import broadcast
from edgeinfer.generator.symbolic import greatest, varies

_Word = TypeVar("_Word", bound=str)
_FUNCTIONS = {function.name.replace("_", ""): function for function in Function}


def float_input(source: Source, index: int, least_rank: int = 0) -> Tensor:
    tensor = source.input(index)
    if tensor.dtype != FLOAT:
        raise NeedsFloat(f"expected {tensor.name!r} to be float32, got {tensor.dtype}")
    if len(tensor.shape) < least_rank:
        raise Refusal(
            f"expected {tensor.name!r} to have at least {least_rank} axes, "
            f"got shape {format_shape(tensor.shape)}"
        )
    return tensor


def shaped_input(source: Source, index: int, role: str, shape: Shape) -> Tensor:
    tensor = assumed(source, float_input(source, index), dict(enumerate(shape)))
    if tensor.shape != shape:
        raise Refusal(
            f"expected {role} {tensor.name!r} of shape {format_shape(shape)}, "
            f"got {format_shape(tensor.shape)}"
        )
    return tensor


def require_finite(*weights: Tensor | None) -> None:
    for tensor in weights:
        if tensor is None or tensor.value is None:
            continue
        if bad := tensor.size - np.count_nonzero(np.isfinite(tensor.value)):
            raise Refusal(
                f"expected finite weights, got {bad} NaN or Inf values in {tensor.name!r}; "
                "export the model again from a checkpoint that has none"
            )


def require_broadcasts(tensor: Tensor, role: str, shape: Shape) -> None:
    pairs = zip(reversed(tensor.shape), reversed(shape), strict=False)
    if len(tensor.shape) > len(shape) or any(mine not in (1, theirs) for mine, theirs in pairs):
        raise Refusal(
            f"expected {role} {tensor.name!r} to broadcast to {format_shape(shape)}, "
            f"got {format_shape(tensor.shape)}"
        )


def flag(source: Source, name: str, default: bool = False) -> bool:
    value = source.attribute(name, int(default))
    if value not in (0, 1):
        raise Refusal(f"expected {name} to be 0 or 1, got {value!r}")
    return bool(value)


def choice(source: Source, name: str, allowed: Sequence[_Word]) -> _Word:
    """A text attribute whose default is the first of `allowed`."""
    value = source.attribute(name, allowed[0])
    if value not in allowed:
        raise Refusal(f"expected {name} to be one of {', '.join(allowed)}, got {value!r}")
    return allowed[allowed.index(value)]


def integers(source: Source, index: int, role: str) -> tuple[int, ...]:
    value = source.constant(index, role)
    if value.dtype.kind not in "iu":
        raise Refusal(f"expected integer {role}, got {value.dtype}")
    return source.integers(index, role)


def one_integer(source: Source, index: int, role: str) -> int:
    values = integers(source, index, role)
    if len(values) != 1:
        raise Refusal(f"expected one value for {role}, got {len(values)}")
    return values[0]


def distinct_axes(source: Source, axes: Sequence[int], rank: int) -> tuple[int, ...]:
    counted = tuple(source.axis(axis, rank) for axis in axes)
    if len(set(counted)) != len(counted):
        raise Refusal(f"expected each axis once, got {list(axes)}")
    return counted


def derived(source: Source, role: str, value: Array | float) -> Tensor:
    """A float32 constant that was computed from the node's own."""
    return Tensor.constant(f"{source.origin.name}#{role}", np.asarray(value, FLOAT))


def rearranged(constant: Tensor, move: Callable[[Array], Array]) -> Tensor:
    """A constant with its elements in other places, and the integers behind them too."""
    result = Tensor.constant(constant.name, move(constant.data))
    result.quantised = constant.quantised and constant.quantised.rearranged(move)
    return result


def reshape(source: Source, tensor: Tensor, shape: Shape) -> Tensor:
    if tensor.shape == shape:
        return tensor
    if tensor.value is not None and not varies(*shape):
        return rearranged(tensor, lambda array: array.reshape(shape))
    return source.emit(ops.Reshape(), [tensor], shape)


def transpose(source: Source, tensor: Tensor, perm: tuple[int, ...]) -> Tensor:
    if tensor.value is not None:
        return rearranged(tensor, lambda array: array.transpose(perm))
    return source.emit(ops.Transpose(perm), [tensor], tuple(tensor.shape[i] for i in perm))


def over_deviation(source: Source, x: Tensor, variance: Tensor, epsilon: float) -> Tensor:
    """x / sqrt(variance + epsilon)"""
    shape = variance.shape
    padded = source.emit(Function.ADD, [variance, derived(source, "epsilon", epsilon)], shape)
    return source.emit(Function.DIV, [x, source.emit(Function.SQRT, [padded], shape)], shape)


def per_channel(source: Source, tensor: Tensor, rank: int) -> Tensor:
    """A list of values, shaped to broadcast along axis 1 of a tensor with `rank` axes."""
    return reshape(source, tensor, (tensor.size,) + (1,) * (rank - 2))


def broadcast_shape(*shapes: Shape) -> Shape:
    if (shape := broadcast(*shapes)) is None:
        got = " and ".join(map(format_shape, shapes))
        raise Refusal(f"expected shapes that broadcast, got {got}")
    return shape


def function_named(op_type: str) -> Function:
    """LESS_OR_EQUAL for ONNX's LessOrEqual, and so on."""
    return _FUNCTIONS[op_type.upper()]


def apply(source: Source, function: Function, *operands: Tensor | float) -> Tensor:
    """Emit an elementwise node whose inputs broadcast. A number takes the last tensor's type."""
    dtype = [each.dtype for each in operands if isinstance(each, Tensor)][-1]
    inputs = [x if isinstance(x, Tensor) else source.literal(x, dtype) for x in operands]
    inputs = broadcasting(source, inputs)
    shape = broadcast_shape(*(tensor.shape for tensor in inputs))
    return source.emit(function, inputs, shape, function.result_type(inputs))


def counting(source: Source, count: int, axis: int, rank: int) -> Tensor:
    """0, 1, 2... along one axis of `rank`."""
    source.reserve_table(count, axis)
    shape = tuple(count if each == axis else 1 for each in range(rank))
    if varies(count):
        return reshape(source, first_of(source, np.arange(greatest(count)), count), shape)
    return source.literal(np.arange(count).reshape(shape), INT64)


def first_of(source: Source, values: Array, count: int) -> Tensor:
    """The start of a constant list, whose length varies."""
    return source.emit(ops.Slice((0,), (1,)), [source.literal(values, values.dtype)], (count,))
