"""QuantizeLinear and DequantizeLinear: formulas whose scale and zero point broadcast."""

from weakref import WeakKeyDictionary

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.cast import element_type
from edgeinfer.generator.frontend.readers.operands import float_input, require_broadcasts, reshape
from edgeinfer.generator.frontend.readers.source import BadValues, Refusal, Source, reads
from edgeinfer.generator.graph import BYTES, FLOAT, INT32, DType, Shape, Tensor, format_shape
from edgeinfer.generator.ops import NIBBLES

_CONSTANT_TYPES = (*BYTES, *NIBBLES, np.dtype(np.uint16), np.dtype(np.int16))
_LIMITS = "Float32 scales; 8-bit data, and constants of 4, 8 or 16 bits"

# Passes know two nodes to have one scale by its being one Tensor, so a reshaped one is reused.
_reshaped: WeakKeyDictionary[Tensor, dict[Shape, Tensor]] = WeakKeyDictionary()


@reads("QuantizeLinear", "com.microsoft.QuantizeLinear", limits=f"{_LIMITS}.")
def read_quantize(source: Source) -> Tensor:
    source.require_inputs(2, 3)
    x, zero_point = float_input(source, 0), source.optional(2)
    source.attribute("saturate", 1)  # This concerns 8-bit floats alone.
    _require_float_attribute(source, "precision")
    number = source.typed_attribute("output_dtype", 0)
    dtype = element_type(number) if number else zero_point.dtype if zero_point else BYTES[0]
    return quantize(source, x, *_read_parameters(source, x, dtype))


@reads("DequantizeLinear", "com.microsoft.DequantizeLinear", limits=f"{_LIMITS}; int32.")
def read_dequantize(source: Source) -> Tensor:
    source.require_inputs(2, 3)
    x = source.input(0)
    _require_float_attribute(source, "output_dtype")
    if x.dtype == INT32 and source.optional(2) and source.constant(2, "zero point").any():
        raise BadValues("expected a zero point of 0 for int32 values, got another")
    return dequantize(source, x, *_read_parameters(source, x, x.dtype))


def quantize(source: Source, x: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    _require_type(x, zero_point.dtype)
    return source.emit(ops.Quantize(), [x, scale, zero_point], x.shape, zero_point.dtype)


def dequantize(source: Source, x: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    if x.dtype != INT32:
        _require_type(x, x.dtype)
    return source.emit(ops.Dequantize(), [x, scale, zero_point], x.shape, FLOAT)


def parameters(
    source: Source, index: int, x: Tensor, dtype: DType, axis: int | None = None
) -> tuple[Tensor, Tensor]:
    """The scale at `index` and the zero point after it, shaped to broadcast against `x`."""
    scale, zero_point = _pair(source, index, x, dtype)
    return along_axis(source, scale, x, axis), along_axis(source, zero_point, x, axis)


def along_axis(source: Source, values: Tensor, x: Tensor, axis: int | None) -> Tensor:
    """`values` holds one value, or one for each place on the axis if there is one."""
    if values.size == 1:
        return _as_shape(source, values, ())
    if axis is None:
        raise Refusal(f"expected one value in {values.name!r}, got {format_shape(values.shape)}")
    axis = source.axis(axis, len(x.shape))
    if len(values.shape) > 1:
        require_broadcasts(values, "the quantisation", x.shape)
        return values
    if values.size != x.shape[axis]:
        raise Refusal(
            f"expected 1 or {x.shape[axis]} values in {values.name!r} for axis {axis} of "
            f"{format_shape(x.shape)}, got {values.size}"
        )
    return _as_shape(source, values, values.shape + (1,) * (len(x.shape) - 1 - axis))


def _pair(source: Source, index: int, x: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    scale = float_input(source, index)
    zero_point = source.optional(index + 1) or source.literal(0, dtype)
    if zero_point.dtype != dtype:
        raise Refusal(f"expected {zero_point.name!r} as {dtype}, got {zero_point.dtype}")
    if scale.value is not None:
        # On data, a negative scale would reverse the order that pools and clamps rely on.
        magnitude, kind = (
            (scale.value, "positive") if x.value is None else (abs(scale.value), "non-zero")
        )
        bad = ~(np.isfinite(magnitude) & (magnitude > 0))
        if bad.any():
            raise BadValues(
                f"expected finite, {kind} scales, got {scale.value[bad].flat[0]} in "
                f"{scale.name!r}; quantise the model again"
            )
    return scale, zero_point


def _read_parameters(source: Source, x: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    axis, block = source.typed_attribute("axis", 1), source.typed_attribute("block_size", 0)
    if block < 0:
        raise Refusal(f"expected a block_size of 0 or more, got {block}")
    if block == 0:
        if len((scale := source.input(1)).shape) > 1 and scale.size != 1:
            raise Refusal(f"expected a list of scales, got {format_shape(scale.shape)}")
        return parameters(source, 1, x, dtype, axis)
    axis = source.axis(axis, len(x.shape))
    scale, zero_point = (_by_block(source, t, x, axis, block) for t in _pair(source, 1, x, dtype))
    return scale, zero_point


def _by_block(source: Source, values: Tensor, x: Tensor, axis: int, block: int) -> Tensor:
    if values.size == 1:
        return _as_shape(source, values, ())
    blocks = (*x.shape[:axis], -(-x.shape[axis] // block), *x.shape[axis + 1 :])
    if values.shape != blocks:
        raise Refusal(
            f"expected {values.name!r} of shape {format_shape(blocks)} for blocks of {block}, "
            f"got {format_shape(values.shape)}"
        )
    indices = source.literal(np.arange(x.shape[axis]) // block, np.dtype(np.int64))
    return source.read_as("Gather", [values, indices], axis=axis)


def _as_shape(source: Source, tensor: Tensor, shape: Shape) -> Tensor:
    if tensor.value is None or tensor.shape == shape:
        return reshape(source, tensor, shape)
    return _reshaped.setdefault(tensor, {}).setdefault(shape, reshape(source, tensor, shape))


def _require_type(x: Tensor, dtype: DType) -> None:
    if dtype not in (BYTES if x.value is None else _CONSTANT_TYPES):
        raise Refusal(f"expected int8 or uint8, got {dtype}; quantise the model to 8-bit integers")


def _require_float_attribute(source: Source, name: str) -> None:
    if (number := source.typed_attribute(name, 0)) and element_type(number) != FLOAT:
        raise Refusal(f"expected {name} to be float32, got {element_type(number)}")
