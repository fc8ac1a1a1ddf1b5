"""Where a described network's numbers come from: a state dict, or a seeded generator."""

import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  Teaches NumPy bfloat16, which safetensors files often hold.
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from edgeinfer.core.errors import ModelError
from edgeinfer.core.suggestions import closest

Array = NDArray[Any]

_HOW_TO_SAVE = (
    'Save it with safetensors.torch.save_file(model.state_dict(), "weights.safetensors").'
)


class StateDict:
    """Trained parameters by PyTorch's key. Each must be asked for, with the shape that it has."""

    def __init__(self, arrays: Mapping[str, Array], origin: str = "The state dict") -> None:
        self._arrays = {
            key: array for key, array in arrays.items() if not key.endswith("num_batches_tracked")
        }
        self._origin = origin
        self._unused = set(self._arrays)
        self._missing: list[str] = []
        self._faults: list[str] = []

    def length(self, key: str, default: int) -> int:
        """The size of a parameter's first axis, such as a classifier's number of classes."""
        array = self._arrays.get(key)
        return default if array is None or array.ndim == 0 or not len(array) else len(array)

    def take(self, key: str, shape: tuple[int, ...]) -> Array:
        """The parameter; or, so that `check` can list all faults at once, a stand-in."""
        self._unused.discard(key)
        array = self._arrays.get(key)
        if array is None:
            self._missing.append(key)
        elif array.shape != shape:
            self._faults.append(f"{key!r} has shape {array.shape}, and the network needs {shape}")
        elif "float" not in array.dtype.name:
            self._faults.append(f"{key!r} holds {array.dtype.name}, not floating-point numbers")
        else:
            return np.asarray(array, dtype=np.float32, order="C")
        return np.ones(shape, np.float32)

    def check(self, network: str) -> None:
        unused = sorted(self._unused)
        missing = []
        for key in self._missing[:5]:
            close = closest(key, unused)
            missing.append(f"{key!r} is missing" + (f" (is it {close!r}?)" if close else ""))
        lines = [
            *_first_few(self._faults, len(self._faults)),
            *_first_few(missing, len(self._missing)),
            *_first_few([f"{key!r} is not part of the network" for key in unused], len(unused)),
        ]
        if lines:
            raise ModelError(
                f"{self._origin} does not fit {network}:\n  "
                + "\n  ".join(lines)
                + "\nRename the keys, or export the model that they belong to as ONNX."
            )


def _first_few(lines: list[str], total: int) -> list[str]:
    return lines[:5] + ([f"and {total - 5} more like these"] if total > 5 else [])


def read_state_dict(path: Path) -> StateDict:
    """Read a .safetensors or .npz file. Nothing is unpickled."""
    suffix = path.suffix.lower()
    if suffix not in (".safetensors", ".npz"):
        raise ModelError(
            f"{path}: weights must be a .safetensors or .npz file. A PyTorch checkpoint is a "
            f"pickle, which can run code, and is never read. {_HOW_TO_SAVE}"
        )
    if not path.is_file():
        raise ModelError(f"There is no weights file {path}. Check the path.")
    try:
        if suffix == ".safetensors":
            arrays = safetensors.numpy.load_file(path)
        else:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                arrays = {key: np.asarray(archive[key]) for key in archive.files}
    except (
        OSError,
        ValueError,
        TypeError,
        MemoryError,
        SafetensorError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ModelError(f"Cannot read {path} as a state dict ({error}). {_HOW_TO_SAVE}") from error
    return StateDict(arrays, str(path))


class RandomWeights:
    """Seeded parameters. Each depends on the seed and on its own key, not on those before it."""

    def __init__(self, seed: int = 0) -> None:
        if seed < 0:
            raise ModelError(f"The seed for random weights is {seed}. Give one of 0 or more.")
        self._seed = seed

    def normal(self, key: str, shape: tuple[int, ...]) -> Array:
        generator = np.random.default_rng([self._seed, zlib.crc32(key.encode())])
        return generator.standard_normal(shape, dtype=np.float32)

    def near(self, key: str, shape: tuple[int, ...], centre: float) -> Array:
        return np.asarray(centre + 0.1 * self.normal(key, shape).clip(-3, 3))


def unit_gain(sample: Array) -> float:
    """The factor that brings `sample` to a mean square of about 1.

    It is a power of the fourth root of 2, so that rounding, which differs between CPUs, does not
    reach the weights.
    """
    power = float(np.mean(np.square(sample, dtype=np.float64)))
    return float(2 ** (round(-2 * math.log2(power)) / 4)) if power > 0 else 1.0
