"""What a model's random nodes draw on a device, in the first inference after the seed 0."""

import math
import zlib
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from edgeinfer.generator.graph import Array

RANDOM_OPERATORS = frozenset(
    {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli"}
)


def split_mix(state: Array | int, positions: Array | int) -> Array:
    """Those numbers of the SplitMix64 sequence that starts from `state`."""
    steps = np.atleast_1d(np.asarray(positions, np.uint64)) + np.uint64(1)
    bits = np.asarray(state, np.uint64) + steps * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits


def drawn_by(node: NodeProto, like: Array | None) -> Array:
    """`like` is the node's input, if it has one."""
    settings: dict[str, Any] = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    shape = tuple(settings["shape"]) if like is None else like.shape
    dtype = np.dtype(np.float32) if like is None else like.dtype
    dtype = helper.tensor_dtype_to_np_dtype(settings["dtype"]) if "dtype" in settings else dtype
    count = math.prod(shape)
    key = split_mix(split_mix(0, 0), zlib.crc32(node.output[0].encode()))
    bits = split_mix(key, np.arange((count + 1) // 2))
    first, second = (bits >> np.uint64(40)) / 2**24, (bits & np.uint64(2**24 - 1)) / 2**24
    if "Normal" in node.op_type:
        radius, angle = np.sqrt(-2 * np.log(1 - first)), 2 * np.pi * second
        first, second = radius * np.cos(angle), radius * np.sin(angle)
    values = np.stack([first, second], axis=1).reshape(-1)[:count].reshape(shape)
    if node.op_type == "Bernoulli":
        values = values < np.asarray(like, np.float32)
    elif "Normal" in node.op_type:
        values = values * settings.get("scale", 1.0) + settings.get("mean", 0.0)
    else:
        low = settings.get("low", 0.0)
        values = values * (settings.get("high", 1.0) - low) + low
    return np.asarray(values).astype(dtype)
