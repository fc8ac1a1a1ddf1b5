"""A model that edgeinfer compiled. `Model()` loads it, and `predict` gives its answers."""

from __future__ import annotations

import os
from pathlib import Path

from edgeinfer.core.binding.builds import best_build
from edgeinfer.core.binding.engine import NativeEngine

# Both are imported now, and not by the first call: a deploy may have replaced the files by then.
from edgeinfer.core.binding.frames import read_frame  # noqa: F401
from edgeinfer.core.binding.inputs import conform_all  # noqa: F401
from edgeinfer.core.binding.model import BaseModel
from edgeinfer.core.binding.prediction import Prediction
from edgeinfer.core.errors import CheckFailed, DeviceError, EdgeinferError, InputError, UsageError

__all__ = [
    "CheckFailed",
    "DeviceError",
    "EdgeinferError",
    "InputError",
    "Model",
    "Prediction",
    "UsageError",
]

# Resolved now, so that the library and the weights are of one release when `current` moves on.
_BUILD = best_build(Path(__file__).parent.resolve())


class Model(BaseModel):
    """It runs in this process, and other Python threads go on meanwhile."""

    # The target whose build suits this CPU best.
    target: str = _BUILD.target

    def __init__(
        self, threads: int | None = None, *, weights: str | os.PathLike[str] | None = None
    ) -> None:
        """`weights` is a weights.bin to load in place of the package's own."""
        library, name = _BUILD.library, _BUILD.model
        path = _BUILD.weights if weights is None else weights
        self._native = NativeEngine(library, name, path, threads)
        inputs, outputs = library.tensors("input"), library.tensors("output")
        super().__init__(self._native, name, inputs, outputs, library.labels(), library.task_name())

    def update_weights(self, path: str | os.PathLike[str]) -> None:
        """Put a retrained weights.bin in service, while other threads go on inferring.

        Each inference sees the old weights or the new. If the file is refused, the old ones stay.
        """
        self._native.update_weights(path)
