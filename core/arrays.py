"""Arrays that come from users, and archives that go back to them."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import replacing
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.suggestions import suggest

Array = NDArray[Any]

_DAMAGE = (ValueError, EOFError, TokenError, SyntaxError, zipfile.BadZipFile, zlib.error)


def require_inputs(infos: Sequence[TensorInfo], inputs: Mapping[str, Array]) -> None:
    if missing := [describe(info) for info in infos if info.name not in inputs]:
        raise UsageError(f"No value for input {', '.join(missing)}. Add --input NAME=FILE.")


def describe(info: TensorInfo) -> str:
    return f"{info.name!r} ({info.dtype} {_shape(info.shape)})"


def find_input(name: str, infos: Sequence[TensorInfo]) -> TensorInfo:
    for info in infos:
        if name in (info.name, stored_name(info.name)):
            return info
    hint = suggest(name, (info.name for info in infos), "Inputs")
    raise UsageError(f"The model has no input {name!r}. {hint}")


def conform(value: ArrayLike, info: TensorInfo) -> Array:
    """`value` as the model's input takes it. Floats may be rounded; nothing else may change."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UsageError(f"Input {describe(info)} takes an array: {error}") from error
    check_fits(array.shape, array.dtype, info)
    with np.errstate(all="ignore"):
        converted = array.astype(info.dtype, order="C", copy=False)
    if converted.dtype.kind == "f":
        changed = np.isfinite(array) != np.isfinite(converted)
    else:
        changed = array != converted
    if changed.any():
        raise UsageError(
            f"Input {describe(info)} cannot hold the value {array[changed].flat[0]}. "
            f"Save the array as {info.dtype}."
        )
    return converted


def conform_all(values: Mapping[str, ArrayLike], infos: Sequence[TensorInfo]) -> dict[str, Array]:
    """By the inputs' own names, which an archive's may stand for."""
    found = ((find_input(name, infos), value) for name, value in values.items())
    return {info.name: conform(value, info) for info, value in found}


def check_fits(shape: tuple[int, ...], dtype: np.dtype[Any], info: TensorInfo) -> None:
    if dtype.kind not in "biuf":
        raise UsageError(
            f"Input {describe(info)} takes numbers, and the array holds {dtype}. "
            "Save a numeric array: Python objects are never unpickled."
        )
    if shape != info.shape:
        raise UsageError(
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
    return "Shapes are fixed at build time: resize the array, or build with --shape."


def _shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def stored_name(name: str) -> str:
    """A tensor's name in an archive, whose names end at a null character."""
    return name.replace("\0", "\ufffd")


@contextmanager
def reading_arrays(path: Path) -> Iterator[None]:
    """Explains whatever NumPy and zipfile raise on a user's file."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise UsageError(f"{path} does not fit in memory. Save it as several files.") from error
    except _DAMAGE as error:
        raise UsageError(
            f"{path} is damaged, or is not a NumPy file of numbers ({error}). "
            "Save it with numpy.save or numpy.savez."
        ) from error


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """Unlike `np.savez`, this takes any name, "file" too, and never leaves half an archive."""
    try:
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{stored_name(name)}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another place.") from error
