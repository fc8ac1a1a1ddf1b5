"""Preprocessing for an input of 8-bit integers."""

from edgeinfer.core.errors import UsageError
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.core.progress import Progress
from edgeinfer.generator.tasks.tensors import Port

_ARITHMETIC = {"scale", "mean", "deviation"}
_LOWEST = {"uint8": 0, "int8": -128}


def takes_bytes(port: Port) -> bool:
    return port.info.dtype in _LOWEST


def in_real_values(settings: Preprocessing, port: Port) -> Preprocessing:
    """For a model that is known to be trained on the default arithmetic. Its input's scale need
    not be 1/255, if it was calibrated on other pictures."""
    return settings.model_copy(update={"scale": settings.scale}) if port.encoding else settings


def in_stored_values(settings: Preprocessing, port: Port, progress: Progress) -> Preprocessing:
    """The same recipe, with arithmetic that ends at the numbers that the input holds.

    A table without arithmetic spreads the 256 levels over the type's range. One with arithmetic
    gives real values, as for the float model, and those are quantised.
    """
    if not takes_bytes(port):
        return settings
    lowest = _LOWEST[port.info.dtype]
    if not settings.model_fields_set & _ARITHMETIC:
        return settings.model_copy(update={"scale": 1.0, "mean": (float(-lowest),)})
    step, zero = (float(port.encoding.scale), port.encoding.zero_point) if port.encoding else (1, 0)
    means, deviations = settings.means_and_deviations()
    stored = settings.model_copy(
        update={
            "mean": tuple(m - zero * step * d for m, d in zip(means, deviations, strict=True)),
            "deviation": tuple(step * deviation for deviation in deviations),
        }
    )
    ends = [(o, o + 255 * g) for g, o in zip(*stored.gains_and_offsets(), strict=True)]
    low, high = min(map(min, ends)), max(map(max, ends))
    kept = min(high, lowest + 255) - max(low, lowest)
    if kept < 0.6 * (high - low) or kept < 32:
        problem = (
            f"The preprocessing turns the levels 0 to 255 into {low:z.4g} to {high:.4g} in the "
            f"input {port}, which holds {lowest} to {lowest + 255}, so much of the picture is "
            "lost. Leave scale, mean and deviation out to use the whole range."
        )
        if kept < 2:
            raise UsageError(problem)
        progress.warn(problem)
    return stored
