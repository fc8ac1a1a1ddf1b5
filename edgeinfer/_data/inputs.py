"""Reads what `--input [NAME=]FILE` names: .npy, .npz or a picture."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from edgeinfer.checking.reference.pictures import load_picture, preprocess
from edgeinfer.core.arrays import reading_arrays
from edgeinfer.core.binding.inputs import check_fits, conform, describe, find_input
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest, TensorInfo
from edgeinfer.generator.graph import Array


def read_inputs(specs: Sequence[str], manifest: Manifest, root: Path = Path()) -> dict[str, Array]:
    """Files with no NAME go, in order, to the inputs that are left. Some may stay without."""
    parsed = [_parse(spec, manifest.inputs, root) for spec in specs]
    values: dict[str, Array] = {}
    # Whatever carries a name goes first.
    for info, path in sorted(parsed, key=lambda each: not (each[0] or _is_archive(each[1]))):
        left = [each for each in manifest.inputs if each.name not in values]
        with reading_arrays(path):
            for name, value in _read(path, info, left, manifest):
                if name in values:
                    raise UsageError(f"Input {name!r} is given twice; the second is in {path}.")
                values[name] = value
    return values


def input_paths(specs: Sequence[str], manifest: Manifest) -> list[Path]:
    return [_parse(spec, manifest.inputs, Path())[1] for spec in specs]


def _parse(spec: str, infos: Sequence[TensorInfo], root: Path) -> tuple[TensorInfo | None, Path]:
    """Both a name and a file's path may have "=" in them."""
    for info in sorted(infos, key=lambda each: -len(each.name)):
        if spec.startswith(f"{info.name}="):
            return info, root / Path(spec.removeprefix(f"{info.name}=")).expanduser()
    path = root / Path(spec).expanduser()
    name, equals, file = spec.partition("=")
    if equals and not path.exists():
        return find_input(name, infos), root / file
    return None, path


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _read(
    path: Path, info: TensorInfo | None, left: Sequence[TensorInfo], manifest: Manifest
) -> Iterator[tuple[str, Array]]:
    if _is_archive(path):
        yield from _read_archive(path, info, manifest.inputs)
        return
    if info is None and not left:
        raise UsageError(
            f"{path} is one file too many: the model takes "
            f"{', '.join(map(describe, manifest.inputs)) or 'no input'}. Run it once for each file."
        )
    info = info or left[0]
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            yield info.name, _read_array(file, info, path)
        return
    picture = load_picture(path)
    if manifest.preprocessing is None:
        raise UsageError(
            f"{manifest.model} does not say how a picture becomes its input {describe(info)}. "
            f"Add a [models.{manifest.model}.preprocessing] table to edgeinfer.toml and build "
            "again, or pass an array as .npy."
        )
    yield info.name, preprocess(picture, manifest.preprocessing, info)


def _read_archive(
    path: Path, only: TensorInfo | None, infos: Sequence[TensorInfo]
) -> Iterator[tuple[str, Array]]:
    with zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        if not members:
            raise UsageError(f"{path} holds no arrays. Save them under the inputs' names.")
        # np.savez calls an array that was given no name arr_0.
        if only is None and len(infos) == 1 and list(members) == ["arr_0"]:
            only = infos[0]
        if only is None:
            chosen = [(find_input(name, infos), member) for name, member in members.items()]
        elif only.name in members or len(members) == 1:
            chosen = [(only, members.get(only.name, archive.namelist()[0]))]
        else:
            raise UsageError(f"{path} has no array {only.name!r}, only {', '.join(members)}.")
        for info, member in chosen:
            with archive.open(member) as file:
                yield info.name, _read_array(file, info, path)


def _read_array(file: IO[bytes], info: TensorInfo, path: Path) -> Array:
    """The header is judged first, so that a small file cannot ask for a huge array."""
    npy = np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    try:
        check_fits(shape, dtype, info)
        file.seek(0)
        return conform(npy.read_array(file, allow_pickle=False), info)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
