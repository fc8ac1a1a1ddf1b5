"""Signal-to-noise ratios."""

import math

import numpy as np

from edgeinfer.checking.parity.scales import scales
from edgeinfer.generator.graph import Array

# Beyond what float32 resolves. It stands for "equal", and its negative for "not a number".
EXACT_DB = 150.0


def decibels(signal: float, noise: float) -> float:
    """From two amplitudes."""
    if noise == 0 or signal == 0:
        return EXACT_DB if noise == 0 else -EXACT_DB
    return max(-EXACT_DB, min(20 * (math.log10(signal) - math.log10(noise)), EXACT_DB))


def db_text(ratio: float) -> str:
    return (
        "exact" if ratio >= EXACT_DB else "no signal" if ratio <= -EXACT_DB else f"{ratio:.1f} dB"
    )


def amplitudes(actual: Array, expected: Array, parts: Array | None) -> list[tuple[float, float]]:
    """The root mean square of signal and of noise, over the values that are finite on both sides.

    With `parts`, there is a pair for each scale in the tensor, and else one for all of it.
    """
    finite = np.isfinite(actual) & np.isfinite(expected)
    noise = actual[finite] - expected[finite].astype(np.float64)
    levels = signal_levels(expected, finite, parts)
    return [(level, _rms(noise[within])) for within, level in levels] or [(0, 0)]


def signal_levels(
    expected: Array, counted: Array, parts: Array | None
) -> list[tuple[Array, float]]:
    """For each scale among the `counted` values: which of them have it, and their signal."""
    signal = expected[counted].astype(np.float64)
    if not signal.size:
        return []
    if parts is None:
        return [(np.ones(signal.size, bool), _rms(signal))]
    scale = np.broadcast_to(scales(expected.astype(np.float64), parts), expected.shape)[counted]
    levels = []
    for level in np.unique(scale):
        within = scale == level
        # A part that may be small by cancellation counts as if it reached its scale.
        peak = np.abs(signal[within]).max()
        levels.append((within, level * (_rms(signal[within]) / peak if peak else 1)))
    return levels


def snr_db(actual: Array, expected: Array, parts: Array | None = None) -> float:
    """With `parts`, that of the worst part."""
    if (np.isfinite(expected) & ~np.isfinite(actual)).any():
        return -EXACT_DB
    return min(decibels(*pair) for pair in amplitudes(actual, expected, parts))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
