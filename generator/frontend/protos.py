"""ONNX's tensors, types and attributes as plain Python and NumPy values."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from edgeinfer.generator.frontend.containers import TensorSequence
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.graph import Array, DType, Shape, Tensor, format_shape
from edgeinfer.generator.limits import MAX_RANK, MAX_TENSOR_BYTES, format_bytes
from edgeinfer.generator.symbolic import at_most, least, varies


def check_size(shape: Shape, dtype: DType) -> None:
    if len(shape) > MAX_RANK:
        raise Refusal(f"expected a tensor of at most {MAX_RANK} axes, got {len(shape)}")
    if min(map(least, shape), default=0) < 0:
        raise Refusal(f"expected sizes of 0 or more, got {format_shape(shape)}")
    nbytes = math.prod(max(length, 1) for length in at_most(shape)) * dtype.itemsize
    if nbytes > MAX_TENSOR_BYTES:
        raise Refusal(
            f"a tensor of {format_shape(shape)} takes {format_bytes(nbytes)}, over the limit of "
            f"{format_bytes(MAX_TENSOR_BYTES)} for one tensor"
        )


def dtype_of(element_type: int) -> DType:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        raise Refusal(f"expected an ONNX element type, got the number {element_type}") from None


def array_of(tensor: onnx.TensorProto) -> Array:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise Refusal("its external data was not loaded; pass the model's path")
    check_size(tuple(tensor.dims), dtype_of(tensor.data_type))
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        raise Refusal(
            f"its data is damaged: it does not fill {format_shape(tuple(tensor.dims))}"
        ) from error


def attribute_value(attribute: AttributeProto) -> Any:
    if attribute.type == AttributeProto.TENSOR:
        return array_of(attribute.t)
    value = helper.get_attribute_value(attribute)
    return tuple(map(_text, value)) if isinstance(value, list) else _text(value)


def _text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def type_of(tensor: Tensor) -> onnx.TypeProto:
    element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    if isinstance(tensor, TensorSequence):
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(element, None))
    return helper.make_tensor_type_proto(element, [None if varies(n) else n for n in tensor.shape])


def declared_sizes(declared: onnx.TypeProto) -> tuple[int | str, ...] | None:
    """Each axis's size, or the name (perhaps empty) of an open one; None if the rank is open."""
    if not declared.tensor_type.HasField("shape"):
        return None
    return tuple(
        axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else axis.dim_param
        for axis in declared.tensor_type.shape.dim
    )


def format_sizes(sizes: tuple[int | str, ...]) -> str:
    return "[" + ", ".join("?" if size == "" else str(size) for size in sizes) + "]"


def static_tensor(name: str, declared: onnx.TypeProto) -> Tensor | None:
    sizes = declared_sizes(declared)
    if sizes is None or any(isinstance(size, str) for size in sizes):
        return None
    return Tensor(name, tuple(map(int, sizes)), dtype_of(declared.tensor_type.elem_type))
