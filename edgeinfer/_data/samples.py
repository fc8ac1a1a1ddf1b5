"""Reads one file of a folder of calibration or test data."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from edgeinfer._data.folders import ARRAY_SUFFIXES
from edgeinfer.checking.reference.pictures import load_picture, preprocess
from edgeinfer.core.arrays import reading_arrays
from edgeinfer.core.binding.inputs import check_fits, conform, describe
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.generator.graph import Array


def read_samples(
    path: Path, inputs: Sequence[TensorInfo], preprocessing: Preprocessing | None
) -> Iterator[dict[str, Array]]:
    """Each sample has every input. An array may hold several, along its first axis."""
    suffix = path.suffix.lower()
    if len(inputs) != 1 and suffix != ".npz":
        raise UsageError(
            f"{path} gives one input, and the model takes {', '.join(map(describe, inputs))}. "
            "Save each sample with numpy.savez, under the inputs' names."
        )
    if suffix not in ARRAY_SUFFIXES:
        yield {inputs[0].name: _picture(path, inputs[0], preprocessing)}
        return
    with reading_arrays(path):
        try:
            yield from _split(_arrays(path, inputs), inputs)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from error


def _picture(path: Path, info: TensorInfo, preprocessing: Preprocessing | None) -> Array:
    if preprocessing is None:
        raise UsageError(
            f"{path} is a picture, and nothing says how one becomes the input {describe(info)}. "
            "Build with --preprocessing or that table in edgeinfer.toml, or use .npy arrays."
        )
    picture = load_picture(path)
    try:
        return preprocess(picture, preprocessing, info)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _arrays(path: Path, inputs: Sequence[TensorInfo]) -> dict[str, Array]:
    if path.suffix.lower() == ".npy":
        return {inputs[0].name: np.lib.format.open_memmap(path, "r")}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        if len(inputs) == len(archive) == 1:
            return {inputs[0].name: np.asarray(archive[archive.files[0]])}
        if missing := [info for info in inputs if info.name not in archive]:
            raise UsageError(
                f"It has no array for input {describe(missing[0])}, only "
                f"{', '.join(archive.files) or 'none'}. Save them under the inputs' names."
            )
        return {info.name: np.asarray(archive[info.name]) for info in inputs}


def _split(arrays: Mapping[str, Array], inputs: Sequence[TensorInfo]) -> Iterator[dict[str, Array]]:
    stacks = [_as_stack(arrays[info.name], info) for info in inputs]
    if len(counts := {len(stack) for stack in stacks}) > 1:
        raise UsageError(
            f"Its arrays hold {min(counts)} and {max(counts)} samples. Give each input as many."
        )
    for values in zip(*stacks, strict=True):
        sample = {i.name: conform(np.array(v), i) for i, v in zip(inputs, values, strict=True)}
        for name, value in sample.items():
            if not np.isfinite(value).all():
                raise UsageError(f"Input {name!r} holds NaN or Inf. Mend or remove the file.")
        yield sample


def _as_stack(array: Array, info: TensorInfo) -> Array:
    """With a new first axis, over the samples."""
    shape = info.shape
    if info.least_shape:
        is_one = array.ndim == len(shape)
        check_fits(array.shape if is_one else array.shape[1:], array.dtype, info)
        return array[np.newaxis] if is_one else array
    is_one = array.shape == shape or (1, *array.shape) == shape
    is_stacked = array.shape[1:] == shape
    is_long_batch = array.ndim == len(shape) > 1 and array.shape[1:] == shape[1:]
    if not (
        array.size and (is_one or is_stacked or (is_long_batch and len(array) % shape[0] == 0))
    ):
        check_fits(array.shape, array.dtype, info)
    return array.reshape(-1, *shape) if array.size else array[np.newaxis]
