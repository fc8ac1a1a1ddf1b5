"""Makes a user's arrays into a model's inputs, or explains why they cannot be."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from edgeinfer.core.errors import InputError
from edgeinfer.core.suggestions import suggest

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class Declared(Protocol):
    """An input or output, as a manifest or the library describes it."""

    name: str
    # The largest, and where it varies the least.
    shape: tuple[int, ...]
    least_shape: tuple[int, ...] | None
    dtype: str


_Declared = TypeVar("_Declared", bound=Declared)


def describe(info: Declared) -> str:
    axes = zip(info.least_shape or info.shape, info.shape)
    shape = "x".join(str(most) if least == most else f"{least}..{most}" for least, most in axes)
    return f"{info.name!r} ({info.dtype} {shape or 'scalar'})"


def takes(info: Declared, shape: tuple[int, ...]) -> bool:
    axes = zip(info.least_shape or info.shape, shape, info.shape)
    return len(shape) == len(info.shape) and all(least <= n <= most for least, n, most in axes)


def find_input(name: str, infos: Sequence[_Declared]) -> _Declared:
    for info in infos:
        if name in (info.name, stored_name(info.name)):
            return info
    hint = suggest(name, (info.name for info in infos), "Inputs")
    raise InputError(f"The model has no input {name!r}. {hint}")


def conform(value: ArrayLike, info: Declared) -> NDArray[Any]:
    """`value` as the model's input takes it. Floats may be rounded; nothing else may change."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"Input {describe(info)} takes an array: {error}") from error
    check_fits(array.shape, array.dtype, info)
    with np.errstate(all="ignore"):
        converted = array.astype(info.dtype, order="C", copy=False)
    if converted.dtype == array.dtype:
        return converted
    if converted.dtype.kind == "f":
        changed = np.isfinite(array) != np.isfinite(converted)
    else:
        changed = array != converted
    if changed.any():
        raise InputError(
            f"Input {describe(info)} cannot hold the value {array[changed].flat[0]}. "
            f"Save the array as {info.dtype}."
        )
    return converted


def conform_all(
    values: Mapping[str, ArrayLike], infos: Sequence[Declared]
) -> dict[str, NDArray[Any]]:
    """By the inputs' own names, which an archive's may stand for."""
    found = ((find_input(name, infos), value) for name, value in values.items())
    return {info.name: conform(value, info) for info, value in found}


def check_fits(shape: tuple[int, ...], dtype: np.dtype[Any], info: Declared) -> None:
    if dtype.kind not in "biuf":
        raise InputError(
            f"Input {describe(info)} takes numbers, and the array holds {dtype}. "
            "Save a numeric array: Python objects are never unpickled."
        )
    if not takes(info, shape):
        raise InputError(
            f"Input {describe(info)} was given an array of shape {_shape(shape)}. "
            + _way_out(shape, info.shape)
        )


def _way_out(given: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    if [n for n in given if n != 1] == [n for n in wanted if n != 1]:
        return f"Only axes of length 1 differ: save array.reshape({wanted})."
    batched = (1,) * (len(wanted) - len(given)) + given
    if len(batched) == len(wanted) > 2:
        rest = range(2, len(wanted))
        for axes in ((0, len(wanted) - 1, *(axis - 1 for axis in rest)), (0, *rest, 1)):
            if tuple(batched[axis] for axis in axes) == wanted:
                array = "array" if batched == given else f"array.reshape({batched})"
                return f"Its channels are on another axis: save {array}.transpose{axes}."
    return "Resize the array, or build with a --shape that takes it."


def _shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def stored_name(name: str) -> str:
    """A tensor's name in an archive, whose names end at a null character."""
    return name.replace("\0", "\ufffd")
