"""Reductions and normalisations."""

import numpy as np

from edgeinfer.generator.frontend.tflite.step import Step, reads
from edgeinfer.generator.graph import Tensor

_REDUCTIONS = {
    "MEAN": "ReduceMean",
    "SUM": "ReduceSum",
    "REDUCE_PROD": "ReduceProd",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_ANY": "ReduceMax",
    "REDUCE_ALL": "ReduceMin",
}
# The least norm that L2_NORMALIZATION divides by.
_EPSILON = 1e-6


@reads(*_REDUCTIONS, limits="Constant axes.")
def read_reduce(step: Step) -> Tensor:
    op_type, shape = _REDUCTIONS[step.type], step.shape(0)
    reduced = {step.axis(axis, len(shape)) for axis in step.integers(1, "axes")}
    step.follow(0)
    step.on_images |= len(shape) == 4 and reduced == {1, 2}
    x = step.stored(0) if op_type in ("ReduceMax", "ReduceMin") else step.real(0)
    if reduced:
        x = step.onnx(op_type, x, sorted(step.axis(axis, len(shape)) for axis in reduced))
    y = step.rounded(x, step.result)
    if step.options("Reducer").keepDims:
        return y
    kept = [length for axis, length in enumerate(shape) if axis not in reduced]
    return step.reshape(step.leave_images(y), kept)


def _lines(step: Step) -> tuple[Tensor, int]:
    """The input, and where its last axis is."""
    step.follow(0)
    x = step.real(0)
    return x, step.axis(-1, len(x.shape))


@reads("SOFTMAX")
def read_softmax(step: Step) -> Tensor:
    (x, axis), beta = _lines(step), step.options("Softmax").beta
    return step.onnx("Softmax", x if beta == 1 else step.onnx("Mul", x, beta), axis=axis)


@reads("LOG_SOFTMAX")
def read_log_softmax(step: Step) -> Tensor:
    x, axis = _lines(step)
    return step.onnx("LogSoftmax", x, axis=axis)


@reads("L2_NORMALIZATION")
def read_l2_normalization(step: Step) -> Tensor:
    x, axis = _lines(step)
    return step.onnx("Div", x, step.onnx("Max", step.onnx("ReduceL2", x, [axis]), _EPSILON))


@reads("LOCAL_RESPONSE_NORMALIZATION")
def read_local_response_normalization(step: Step) -> Tensor:
    options = step.options("LocalResponseNormalization")
    step.shape(0, 4)
    step.on_images = True
    size = 2 * options.radius + 1
    # ONNX divides alpha by the window's size.
    numbers = {"alpha": options.alpha * size, "beta": options.beta, "bias": options.bias}
    return step.onnx("LRN", step.real(0), size=size, **numbers)


@reads("CUMSUM", limits="Constant axis.")
def read_cumsum(step: Step) -> Tensor:
    options, (axis,) = step.options("Cumsum"), step.integers(1, "axis")
    flags = {"exclusive": int(options.exclusive), "reverse": int(options.reverse)}
    return step.onnx("CumSum", step.real(0), np.array(axis), **flags)
