"""The numbers of a quantised model: scales, and integer weights and biases."""

import numpy as np

from edgeinfer.generator.graph import FLOAT, Array
from edgeinfer.generator.ops import Encoding

_SMALLEST_SCALE = np.finfo(FLOAT).tiny
# Half of int32's range, which leaves other engines room to add a layer's sum to its bias.
_LARGEST_BIAS = 2**30


def activation_encoding(low: float, high: float) -> Encoding:
    scale = np.float32((high - low) / 255)
    if scale < _SMALLEST_SCALE:
        scale = np.float32(1)
    return Encoding(np.dtype(np.uint8), scale, round(-low / float(scale)))


def weight_scales(weights: Array, axis: int, bias: Array | None, input_scale: float) -> Array:
    """One for each output channel, for symmetric int8 weights and a bias that fits in int32."""
    by_channel = np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1)
    scales = np.abs(by_channel).max(axis=1, initial=0).astype(np.float64) / 127
    if bias is not None:
        scales = np.maximum(scales, np.abs(bias) / np.float64(input_scale * _LARGEST_BIAS))
    return np.where(scales * min(input_scale, 1) < _SMALLEST_SCALE, 1, scales).astype(FLOAT)


def to_integers(values: Array, scales: Array, axis: int, dtype: type[np.integer]) -> Array:
    steps = np.moveaxis(values, axis, -1) / scales
    return np.moveaxis(np.rint(steps).astype(dtype), -1, axis)


def corrected_bias(bias: Array, errors: Array, means: Array, steps: Array) -> Array:
    """Less what the `errors` of the rounded weights add to each channel on average.

    They have their output channels first. `means` has one for each input channel, of all groups.
    """
    by_input = errors.reshape(*errors.shape[:2], -1).sum(axis=2, dtype=np.float64)
    by_group = means.reshape(-1, 1, by_input.shape[1])
    drift = (by_input.reshape(len(by_group), -1, by_input.shape[1]) * by_group).sum(axis=2)
    limit = steps.astype(np.float64) * _LARGEST_BIAS
    return np.asarray(np.clip(bias - drift.ravel(), -limit, limit))
