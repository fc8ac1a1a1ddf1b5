"""The numbers of a quantised model: ranges, scales, and integer weights and biases."""

from collections.abc import Iterable, Mapping

import numpy as np

from edgeinfer.core.errors import UsageError
from edgeinfer.generator.graph import FLOAT, Array
from edgeinfer.generator.ops import Encoding

# The lowest and the highest value that a tensor's 8 bits are to hold.
Range = tuple[float, float]

_SMALLEST_SCALE = np.finfo(FLOAT).tiny
# Half of int32's range, which leaves other engines room to add a layer's sum to its bias.
_LARGEST_BIAS = 2**30


def min_max_ranges(samples: Iterable[Mapping[str, Array]]) -> dict[str, Range]:
    """Each sample has the float model's tensors by name. A range always includes zero."""
    ranges: dict[str, Range] = {}
    for tensors in samples:
        for name, values in tensors.items():
            low, high = ranges.get(name, (0.0, 0.0))
            ranges[name] = float(values.min(initial=low)), float(values.max(initial=high))
            if not np.isfinite(ranges[name]).all():
                raise UsageError(
                    f"The calibration data makes {name!r} NaN or infinite, so it has no range. "
                    "Check that the data is scaled as the model expects, or use --keep-float on "
                    "the nodes that write and read it."
                )
    return ranges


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
