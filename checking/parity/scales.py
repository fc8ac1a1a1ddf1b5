"""The magnitude at which each element of a tensor is judged.

One scale for a whole tensor would let a detector's boxes, up to 640, hide any error in its scores.
"""

import numpy as np

from edgeinfer.generator.graph import Array

# A few values can all be small by cancellation, and their errors are not. Such a part is judged
# at no less than 1, or the whole tensor's magnitude if that is smaller.
_ENOUGH_VALUES = 16
_LEAST_SLICE = 4
# Slices are told apart only across a gap this wide in their magnitudes.
_GAP = 16.0


def scales(expected: Array, parts: Array | None = None) -> Array:
    """Broadcasts to `expected`'s shape. `parts` numbers the tensors that were concatenated."""
    magnitude = np.where(np.isfinite(expected), np.abs(expected), 0)
    whole = float(magnitude.max(initial=0))
    floor = min(1.0, whole)
    result = np.full((1,) * expected.ndim, whole)
    if whole > _GAP:
        for axis, length in enumerate(expected.shape):
            if length > 1 and expected.size // length >= _LEAST_SLICE:
                result = np.minimum(result, np.maximum(_by_slice(magnitude, axis, whole), floor))
    if parts is not None and parts.any():
        counts = np.bincount(parts.ravel())
        peaks = np.zeros(len(counts), magnitude.dtype)
        np.maximum.at(peaks, parts.ravel(), magnitude.ravel())
        peaks = np.where(counts >= _ENOUGH_VALUES, peaks, np.maximum(peaks, floor))
        result = np.minimum(result, peaks[parts])
    return result


def _by_slice(magnitude: Array, axis: int, whole: float) -> Array:
    """Finds parts that the graph does not show, such as rows multiplied by the picture's size."""
    others = tuple(each for each in range(magnitude.ndim) if each != axis)
    peaks = magnitude.max(axis=others, keepdims=True).astype(np.float64)
    # What is left of a channel that a ReLU nearly emptied has the errors of its full neighbours.
    peaks[(magnitude == 0).mean(axis=others, keepdims=True) > 0.5] = whole
    ranked = np.unique(peaks)
    group_peaks = ranked[np.append(ranked[1:] >= _GAP * ranked[:-1], True)]
    result: Array = group_peaks[np.searchsorted(group_peaks, peaks)]
    return result
