"""The files in which tensors go to and from the runner. docs/formats.md describes them."""

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from edgeinfer.core.binding.inputs import takes
from edgeinfer.core.errors import DeviceError
from edgeinfer.core.manifest import Manifest, TensorInfo

FORMAT_VERSION = 1
# Of the files of a model whose sizes vary, in which each tensor has its shape.
SHAPED_VERSION = 2

_MAGIC = b"EITENSOR"
_HEADER = struct.Struct("<8sII")
_MOST_AXES = 64
_LENGTH = struct.Struct("<Q")


def write_tensors(path: Path, arrays: Iterable[NDArray[Any]], *, shaped: bool = False) -> None:
    tensors = [np.asarray(array, array.dtype.newbyteorder("<"), order="C") for array in arrays]
    with path.open("wb") as file:
        file.write(_HEADER.pack(_MAGIC, SHAPED_VERSION if shaped else FORMAT_VERSION, len(tensors)))
        for tensor in tensors:
            if shaped:
                file.write(b"".join(map(_LENGTH.pack, (tensor.ndim, *tensor.shape))))
            file.write(_LENGTH.pack(tensor.nbytes))
            file.write(tensor.reshape(-1).view(np.uint8).data)


def read_tensors(path: Path, infos: Sequence[TensorInfo]) -> list[NDArray[Any]]:
    return list(iterate_tensors(path, infos))


def iterate_tensors(path: Path, infos: Sequence[TensorInfo]) -> Iterator[NDArray[Any]]:
    """One tensor at a time. `infos` bound the sizes, since it was a device that wrote the file.

    A layer that did not run has written a tensor of shape (0,).
    """

    def refuse(problem: str) -> DeviceError:
        return DeviceError(
            f"The runner's tensor file {path.name} {problem}. Check that the device has disk "
            "space and that the runner is this bundle's, then try again."
        )

    with path.open("rb") as file:
        header = file.read(_HEADER.size)
        shaped = header == _HEADER.pack(_MAGIC, SHAPED_VERSION, len(infos))
        if not shaped and header != _HEADER.pack(_MAGIC, FORMAT_VERSION, len(infos)):
            raise refuse(f"is not a version {FORMAT_VERSION} file of {len(infos)} tensors")
        for info in infos:
            shape = _read_shape(file) if shaped else info.shape
            if shape is None or not (takes(info, shape) or shape == (0,)):
                raise refuse(f"has the wrong shape for {info.name!r}")
            count, dtype = math.prod(shape), np.dtype(info.dtype)
            if file.read(_LENGTH.size) != _LENGTH.pack(count * dtype.itemsize):
                raise refuse(f"has the wrong size for {info.name!r}")
            values = np.fromfile(file, dtype, count)
            if values.size != count:
                raise refuse(f"is cut short in {info.name!r}")
            yield values.reshape(shape)
        if file.read(1):
            raise refuse("goes on after its last tensor")


def _read_shape(file: BinaryIO) -> tuple[int, ...] | None:
    rank = int.from_bytes(file.read(_LENGTH.size), "little")
    lengths = file.read(_LENGTH.size * min(rank, _MOST_AXES))
    return struct.unpack(f"<{rank}Q", lengths) if len(lengths) == _LENGTH.size * rank else None


def tensor_bytes(manifest: Manifest) -> int:
    """Of the model's inputs and outputs."""
    return _bytes_of(manifest.inputs + manifest.outputs)


def dump_bytes(manifest: Manifest) -> int:
    """Of every layer's outputs, which a comparison of layers writes on the device and fetches."""
    return _bytes_of(tensor for layer in manifest.layers for tensor in layer.outputs)


def _bytes_of(tensors: Iterable[TensorInfo]) -> int:
    return sum(math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize for tensor in tensors)
