"""Conversions between element types."""

import numpy as np
from onnx import helper

from edgeinfer.generator.graph import FLOAT, Array, DType, Node, Tensor
from edgeinfer.generator.ops.formula import BOOL, define
from edgeinfer.generator.ops.registry import folds, reads
from edgeinfer.generator.ops.source import Refusal, Source


def element_type(number: int) -> DType:
    """The type that an attribute names by ONNX's number for it."""
    if number not in helper.get_all_tensor_dtypes():
        raise Refusal(f"expected an ONNX element type, got the number {number}")
    return np.dtype(helper.tensor_dtype_to_np_dtype(number))


def cast(source: Source, x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype == dtype else source.emit("Cast", [x], x.shape, dtype)


@reads("Cast", "CastLike", limits="Constants may also be of other integer and IEEE float types.")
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


@folds("Cast")
def fold_cast(node: Node) -> Array:
    return node.input(0).data.astype(node.output.dtype)


def _vector(node: Node) -> str:
    if node.output.dtype == BOOL:
        return "{0} != Vec{{}}"
    return "{0} ? splat(1.0f) : Vec{{}}" if node.input(0).dtype == BOOL else "{0}"


def _scalar(node: Node) -> str:
    return "to_integer<{T}>({0})" if node.input(0).dtype == FLOAT else "static_cast<{T}>({0})"


define("Cast", None, _vector, _scalar)
