"""The values of a file's constant tensors, be they dense, sparse or packed into half bytes."""

import math
from typing import Any

import numpy as np

from edgeinfer.generator.frontend.protos import check_size
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.litert import enum_name
from edgeinfer.generator.frontend.tflite.model import FileTensor
from edgeinfer.generator.graph import Array, format_shape


def value_of(tensor: FileTensor) -> Array:
    shape, dtype = tensor.shape, tensor.dtype
    check_size(shape, dtype)
    if tensor.data is None:
        return np.broadcast_to(np.zeros((), dtype), shape)
    try:
        if tensor.type == "INT4":
            pairs = tensor.data.view(np.int8)
            halves = np.stack([pairs << 4 >> 4, pairs >> 4], axis=-1).ravel()
            return halves[: math.prod(shape)].reshape(shape)
        values = tensor.data != 0 if dtype.kind == "b" else tensor.data.view(dtype)
        return _densified(tensor, values) if tensor.table.sparsity else values.reshape(shape)
    except (ValueError, IndexError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise Refusal(
            f"the data of {tensor.name!r} is damaged: it does not fill {format_shape(shape)}"
        ) from error


def _densified(tensor: FileTensor, values: Array) -> Array:
    """Each axis, and then each axis within a block, is a level: dense, or compressed by rows."""
    sparsity, shape = tensor.table.sparsity, tensor.shape
    order, levels = list(sparsity.traversalOrder), sparsity.dimMetadata
    blocked = [] if sparsity.blockMap is None else list(sparsity.blockMap)
    blocks = [int(levels[order.index(len(shape) + k)].denseSize) for k in range(len(blocked))]
    # Along each of the traversed axes: its length, and its step in the dense tensor.
    lengths = list(shape)
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for axis, block in zip(blocked, blocks, strict=True):
        if block < 1 or lengths[axis] % block:
            raise ValueError("a block does not divide its axis")
        lengths.append(block)
        steps.append(steps[axis])
        lengths[axis] //= block
        steps[axis] *= block
    if sorted(order) != list(range(len(lengths))):
        raise ValueError("not a permutation")
    places = np.zeros(1, np.int32)
    for axis, level in zip(order, levels, strict=True):
        places = _descend(places, level, lengths[axis], steps[axis])
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[places] = values.reshape(places.shape)
    return dense.reshape(shape)


def _descend(places: Array, level: Any, length: int, step: int) -> Array:
    if enum_name("DimensionType", level.format) == "DENSE":
        return (places[:, None] + np.arange(length, dtype=np.int32) * step).ravel()
    counts = np.diff(level.arraySegments.values.astype(np.int64))
    indices = level.arrayIndices.values.astype(np.int32)
    in_range = ((indices >= 0) & (indices < length)).all() and (counts <= length).all()
    if not in_range or counts.sum() != len(indices):
        raise ValueError("stray indices")
    return np.asarray(np.repeat(places, counts) + indices * step)
