"""A float16 output is judged as the float32 value that the device rounded to make it.

Two right results can round to neighbouring halves, which are ten times the budget apart.
"""

import numpy as np
from onnx import ModelProto, TensorProto

from edgeinfer.generator.frontend.halves import widened
from edgeinfer.generator.frontend.order import names_read
from edgeinfer.generator.graph import FLOAT, HALF, Array

# The least that rounds to infinity.
_OVERFLOW = 65520.0


def in_float32(model: ModelProto) -> ModelProto:
    """The model as the device computes it, but for the rounding of its outputs."""
    model = widened(model)
    graph = model.graph
    ends = {v.name for v in graph.output if v.type.tensor_type.elem_type == TensorProto.FLOAT16}
    if not ends:
        return model
    ends -= {name for node in graph.node for name in names_read(node)}
    result = ModelProto()
    result.CopyFrom(model)
    for node in result.graph.node:
        if node.op_type == "Cast" and node.output[0] in ends:
            next(item for item in node.attribute if item.name == "to").i = TensorProto.FLOAT
    return result


def unrounded(actual: Array, expected: Array) -> Array:
    """Of the floats that round to each of the device's halves, the nearest to the reference's."""
    if (actual.dtype, expected.dtype) == (FLOAT, HALF):
        return actual.astype(HALF)  # A dump widens the halves that are no outputs.
    if (actual.dtype, expected.dtype, actual.shape) != (HALF, FLOAT, expected.shape):
        return actual
    exact = actual.astype(FLOAT)
    with np.errstate(over="ignore"):
        neighbours = (np.nextafter(actual, HALF.type(way)) for way in (-np.inf, np.inf))
        low, high = (((exact + each) / 2).clip(-_OVERFLOW, _OVERFLOW) for each in neighbours)
    inside = np.isfinite(exact) & np.isfinite(expected)
    overflows = np.isinf(exact) & (np.sign(exact) * expected >= _OVERFLOW)
    return np.where(inside, expected.clip(low, high), np.where(overflows, expected, exact))
