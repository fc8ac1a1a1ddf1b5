"""Conversions between element types."""

import numpy as np
from onnx import helper

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import BOOL, FLOAT, HALF, DType, Tensor


def element_type(number: int) -> DType:
    """The type that an attribute names by ONNX's number for it."""
    if number not in helper.get_all_tensor_dtypes():
        raise Refusal(f"expected an ONNX element type, got the number {number}")
    return np.dtype(helper.tensor_dtype_to_np_dtype(number))


def cast(source: Source, x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == dtype:
        return x
    # The kernels convert halves to and from float32 alone.
    if x.value is None and HALF in (x.dtype, dtype) and FLOAT not in (x.dtype, dtype):
        x = cast(source, x, FLOAT)
    return source.emit(ops.Cast(), [x], x.shape, dtype)


@reads("Cast", "CastLike")
def read_cast(source: Source) -> Tensor:
    x = source.input(0)
    like = source.op_type == "CastLike"
    dtype = source.input(1).dtype if like else element_type(source.attribute("to"))
    for end in (x.dtype, dtype):
        if end.isbuiltin != 1 or end.kind not in "biuf":
            raise Refusal(f"expected integers, IEEE floats or truth values, got {end}")
    # These concern 8-bit floats alone.
    source.attribute("saturate", 1)
    source.attribute("round_mode", "up")
    return cast(source, x, dtype)


@reads("BitCast", limits="Not to bool.")
def read_bit_cast(source: Source) -> Tensor:
    x, dtype = source.input(0), element_type(source.attribute("to"))
    if x.dtype.itemsize != dtype.itemsize or dtype == BOOL or dtype.isbuiltin != 1:
        raise Refusal(f"expected a type of number as wide as {x.dtype}, got {dtype}")
    return source.emit(ops.BitCast(), [x], x.shape, dtype)
