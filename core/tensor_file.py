"""The files in which tensors go to and from the runner. docs/formats.md describes them."""

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeinfer.core.errors import DeviceError
from edgeinfer.core.manifest import Manifest, TensorInfo

FORMAT_VERSION = 1

_MAGIC = b"EITENSOR"
_HEADER = struct.Struct("<8sII")
_LENGTH = struct.Struct("<Q")


def write_tensors(path: Path, arrays: Iterable[NDArray[Any]]) -> None:
    tensors = [np.asarray(array, array.dtype.newbyteorder("<"), order="C") for array in arrays]
    with path.open("wb") as file:
        file.write(_HEADER.pack(_MAGIC, FORMAT_VERSION, len(tensors)))
        for tensor in tensors:
            file.write(_LENGTH.pack(tensor.nbytes))
            file.write(tensor.reshape(-1).view(np.uint8).data)


def read_tensors(path: Path, infos: Sequence[TensorInfo]) -> list[NDArray[Any]]:
    return list(iterate_tensors(path, infos))


def iterate_tensors(path: Path, infos: Sequence[TensorInfo]) -> Iterator[NDArray[Any]]:
    """One tensor at a time. Sizes come from `infos`, never from the file, which a device wrote."""

    def refuse(problem: str) -> DeviceError:
        return DeviceError(
            f"The runner's tensor file {path.name} {problem}. Check that the device has disk "
            "space and that the runner is this bundle's, then try again."
        )

    with path.open("rb") as file:
        if file.read(_HEADER.size) != _HEADER.pack(_MAGIC, FORMAT_VERSION, len(infos)):
            raise refuse(f"is not a version {FORMAT_VERSION} file of {len(infos)} tensors")
        for info in infos:
            count, dtype = math.prod(info.shape), np.dtype(info.dtype)
            if file.read(_LENGTH.size) != _LENGTH.pack(count * dtype.itemsize):
                raise refuse(f"has the wrong size for {info.name!r}")
            values = np.fromfile(file, dtype, count)
            if values.size != count:
                raise refuse(f"is cut short in {info.name!r}")
            yield values.reshape(info.shape)
        if file.read(1):
            raise refuse("goes on after its last tensor")


def tensor_bytes(manifest: Manifest) -> int:
    """Of the model's inputs and outputs."""
    return _bytes_of(manifest.inputs + manifest.outputs)


def dump_bytes(manifest: Manifest) -> int:
    """Of every layer's outputs, which a comparison of layers writes on the device and fetches."""
    return _bytes_of(tensor for layer in manifest.layers for tensor in layer.outputs)


def _bytes_of(tensors: Iterable[TensorInfo]) -> int:
    return sum(math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize for tensor in tensors)
