"""Chooses the range that a tensor's 8 bits hold, from the values that it took on samples."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from edgeinfer.core.errors import UsageError
from edgeinfer.generator.graph import FLOAT, Array

# The lowest and the highest value. It always includes zero.
Range = tuple[float, float]
Method = Literal["min-max", "percentile", "mse"]
# What the next layers see of each value: for a tensor that only a SiLU reads, the SiLU.
Response = Callable[[Array], Array]

_STEPS = 255
_DROPPED_BITS = 16
# The share of the values that `percentile` cuts off at each end.
_TAIL = 1e-5
# Of an extreme, in steps of 4%.
_FRACTIONS = 2.0 ** -(np.arange(161) / 16)
# Pictures, and whatever else lies on an 8-bit grid already, are exact over their whole range. So a
# narrower one must promise clearly less error.
_WORTHWHILE = 0.9


class Histogram:
    """A bin holds the floats that share their top 16 bits, so it is under 1% of its values wide.

    That needs no range in advance, and so one pass over the samples, in any order.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._counts = np.zeros(2 ** (32 - _DROPPED_BITS), np.int64)
        self.extremes: Range = (0.0, 0.0)

    def add(self, values: Array) -> None:
        low, high = self.extremes
        self.extremes = float(values.min(initial=low)), float(values.max(initial=high))
        if not np.isfinite(self.extremes).all():
            raise UsageError(
                f"The calibration data makes {self._name!r} NaN or infinite, so it has no range. "
                "Check that the data is scaled as the model expects, or use --keep-float on "
                "the nodes that write and read it."
            )
        bits = np.asarray(values, FLOAT).ravel().view(np.uint32)
        np.add.at(self._counts, bits >> _DROPPED_BITS, 1)

    def bins(self) -> tuple[Array, Array]:
        """The middle of each bin that has values, rising, and its share of them."""
        (used,) = np.nonzero(self._counts)
        bits = (used.astype(np.uint32) << _DROPPED_BITS) + 2 ** (_DROPPED_BITS - 1)
        middles = bits.view(FLOAT).astype(np.float64).clip(*self.extremes)
        order = np.argsort(middles)
        return middles[order], self._counts[used[order]] / max(1, self._counts.sum())


def choose_range(histogram: Histogram, method: Method, response: Response) -> Range:
    low, high = histogram.extremes
    if method == "min-max" or low == high:
        return low, high
    if method == "percentile":
        return _without_tails(histogram)
    return _of_least_error(histogram, response)


def _without_tails(histogram: Histogram) -> Range:
    values, shares = histogram.bins()
    low, high = histogram.extremes
    first, last = np.searchsorted(np.cumsum(shares), [_TAIL, 1 - _TAIL])
    cut = (
        min(0.0, float(values[first])) if first > 0 else low,
        max(0.0, float(values[last])) if last < len(values) - 1 else high,
    )
    # A tensor that is nearly all zeros has its whole signal in the tails.
    return cut if cut[1] - cut[0] > (high - low) * _FRACTIONS[-1] else (low, high)


def _of_least_error(histogram: Histogram, response: Response) -> Range:
    """The mean squared error of the response, by clipping at each end and by rounding between."""
    values, shares = histogram.bins()
    extremes = histogram.extremes
    lows, highs = (extreme * _FRACTIONS for extreme in extremes)
    widths = (extremes[1] - extremes[0]) * _FRACTIONS
    with np.errstate(all="ignore"):
        exact = response(values)

        def error(changed: Array) -> Array:
            return np.asarray(np.square(response(changed) - exact) @ shares)

        # An error that is even over one step has this root mean square. Zero is exact.
        slips = np.minimum(widths[:, None] / _STEPS / np.sqrt(12), np.abs(values))
        rounding = (error(values + slips) + error(values - slips)) / 2
        below = error(np.maximum(values, lows[:, None]))
        above = error(np.minimum(values, highs[:, None]))
        total = np.interp(highs - lows[:, None], widths[::-1], rounding[::-1])
        total += below[:, None] + above
    if not np.isfinite(total).all() or total.min() >= _WORTHWHILE * total[0, 0]:
        return extremes
    low, high = np.unravel_index(total.argmin(), total.shape)
    return float(lows[low]), float(highs[high])
