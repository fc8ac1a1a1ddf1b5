"""Operators that take or give indices and sizes."""

import math

import numpy as np

from edgeinfer.generator.frontend.readers.gather import LIMITS
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.step import Step, reads
from edgeinfer.generator.graph import INT32, INT64, Tensor


@reads("GATHER", limits=f"Batch axes lie just before the gathered one. {LIMITS}")
def read_gather(step: Step) -> Tensor:
    options, x, indices = step.options("Gather"), step.stored(0), step.stored(1)
    axis = step.axis(options.axis, len(x.shape))
    batch = options.batchDims + len(indices.shape) * (options.batchDims < 0)
    if math.prod(x.shape[:batch]) == 1:
        return step.onnx("Gather", x, step.reshape(indices, indices.shape[batch:]), axis=axis)
    if batch != axis:
        raise Refusal(f"expected batch_dims of 0 or {axis}, got {batch}")
    tuples = step.onnx("Unsqueeze", step.cast(indices, INT64), [-1])
    return step.onnx("GatherND", x, tuples, batch_dims=batch)


@reads("GATHER_ND", limits=LIMITS)
def read_gather_nd(step: Step) -> Tensor:
    return step.onnx("GatherND", step.stored(0), step.cast(step.stored(1), INT64))


@reads("EMBEDDING_LOOKUP", limits=LIMITS)
def read_embedding_lookup(step: Step) -> Tensor:
    table = step.real(1) if step.result.type == "FLOAT32" else step.stored(1)
    return step.onnx("Gather", table, step.stored(0))


@reads("ARG_MAX", "ARG_MIN", limits="Constant axis.")
def read_arg_best(step: Step) -> Tensor:
    (axis,) = step.integers(1, "axis")
    best = step.onnx(f"Arg{step.type[4:].title()}", step.stored(0), axis=axis, keepdims=0)
    return step.cast(best, step.result.dtype)


@reads("TOPK_V2", limits="Constant K.")
def read_top_k(step: Step) -> list[Tensor]:
    values, indices = step.onnx_many("TopK", 2, step.stored(0), step.integers(1, "K"))
    return [values, step.cast(indices, step.operator.outputs[-1].dtype)]


@reads("ONE_HOT", limits="Constant depth.")
def read_one_hot(step: Step) -> Tensor:
    (depth,), indices = step.integers(1, "depth"), step.stored(0)
    rank = len(indices.shape) + 1
    axis = step.axis(step.options("OneHot").axis, rank)
    places = step.onnx("Range", *(step.literal(n, indices.dtype) for n in (0, depth, 1)))
    places = step.reshape(places, (depth, *[1] * (rank - 1 - axis)))
    is_hot = step.onnx("Equal", step.onnx("Unsqueeze", indices, [axis]), places)
    return step.onnx("Where", is_hot, *(step.reshape(step.stored(i), ()) for i in (2, 3)))


@reads("SHAPE")
def read_shape(step: Step) -> Tensor:
    return step.literal(np.array(step.shape(0), step.result.dtype))


@reads("RANK")
def read_rank(step: Step) -> Tensor:
    return step.literal(len(step.shape(0)), INT32)


@reads("BROADCAST_ARGS", limits="Constant shapes.")
def read_broadcast_args(step: Step) -> Tensor:
    shape = np.broadcast_shapes(step.integers(0, "shape"), step.integers(1, "shape"))
    return step.literal(np.array(shape, step.result.dtype))


@reads("FILL", limits="Constant shape.")
def read_fill(step: Step) -> Tensor:
    return step.onnx("Expand", step.reshape(step.stored(1), ()), step.integers(0, "shape"))


@reads("RANGE", limits="Constant start, limit and delta.")
def read_range(step: Step) -> Tensor:
    return step.onnx("Range", *(step.reshape(step.stored(index), ()) for index in range(3)))
