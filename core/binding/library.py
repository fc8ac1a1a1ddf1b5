"""A model's C API, as edgeinfer_types.h, edgeinfer_predict.h and the model's header declare it."""

from __future__ import annotations

import ctypes
import os
from ctypes import (
    POINTER,
    Structure,
    c_char_p,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_ssize_t,
    c_uint8,
    c_uint64,
    c_void_p,
)
from dataclasses import dataclass
from typing import Any

from edgeinfer.core.errors import CheckFailed, DeviceError, EdgeinferError, InputError, UsageError

MAX_THREADS = 64
FILE_ERROR = 5
# By edgeinfer_status. All others are the user's to mend.
_ERRORS: dict[int, type[EdgeinferError]] = {
    1: InputError,
    2: DeviceError,
    3: DeviceError,
    4: DeviceError,
    15: InputError,
    16: CheckFailed,
    17: CheckFailed,
    18: InputError,
    19: InputError,
}
_TASKS = {1: "classify", 2: "detect", 3: "segment", 4: "pose"}
_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}


class _Tensor(Structure):
    _fields_ = (("name", c_char_p), ("type", c_int), ("rank", c_int), ("shape", POINTER(c_int64)))


class Options(Structure):
    _fields_ = (
        ("threads", c_int),
        ("spin_microseconds", c_int),
        ("cores", c_void_p),
        ("core_count", c_int),
        ("arena", c_void_p),
        ("arena_bytes", c_size_t),
        ("reserved", c_uint64 * 4),
    )


class RawFrame(Structure):
    _fields_ = (
        ("pixels", c_void_p),
        ("width", c_int),
        ("height", c_int),
        ("stride", c_ssize_t),
        ("format", c_int),
        ("encoding", c_int),
        ("chroma", c_void_p * 2),
        ("chroma_stride", c_ssize_t),
        ("palette", c_void_p),
        ("palette_size", c_int),
    )


class PredictOptions(Structure):
    _fields_ = (
        ("confidence", c_float),
        ("iou", c_float),
        ("region", POINTER(c_int)),
        ("reserved", c_uint64 * 4),
    )


# The result, and then the arguments.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "status_message": (c_char_p, c_int),
    "missing_cpu_feature": (c_char_p,),
    "input_count": (c_int,),
    "output_count": (c_int,),
    "input": (POINTER(_Tensor), c_int),
    "output": (POINTER(_Tensor), c_int),
    "sizes_vary": (c_int,),
    "input_least_shape": (POINTER(c_int64), c_int),
    "label_count": (c_int,),
    "label": (c_char_p, c_int),
    "weights_load": (c_int, c_char_p, c_void_p),
    "weights_update": (c_int, c_void_p, c_char_p),
    "weights_free": (None, c_void_p),
    "default_options": (Options,),
    "context_create": (c_int, c_void_p, c_void_p, c_void_p),
    "context_message": (c_char_p, c_void_p),
    "context_set_shapes": (c_int, c_void_p, c_void_p),
    "context_output": (POINTER(_Tensor), c_void_p, c_int),
    "context_set_seed": (c_int, c_void_p, c_uint64),
    "context_reset": (c_int, c_void_p),
    "context_free": (None, c_void_p),
    "run": (c_int, c_void_p, c_void_p, c_void_p),
    "task": (c_int,),
    "keypoint_count": (c_int,),
    "predictor_create": (c_int, c_void_p, c_void_p),
    "predictor_free": (None, c_void_p),
    "predict": (c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_int, c_void_p, c_void_p),
    "keypoints": (c_int, c_void_p, c_void_p, c_int, c_void_p),
    "paint_mask": (c_int, c_void_p, c_void_p, c_uint8, c_void_p, c_ssize_t),
}


def _shape(tensor: _Tensor) -> tuple[int, ...]:
    return tuple(tensor.shape[: tensor.rank])


@dataclass
class Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: str
    least_shape: tuple[int, ...] | None = None


class Library:
    """Its attributes are the C functions without their prefix. Each call releases the GIL."""

    def __init__(self, path: str | os.PathLike[str], prefix: str) -> None:
        self._library, self._prefix = ctypes.CDLL(os.fspath(path), use_errno=True), prefix

    def __getattr__(self, name: str) -> Any:
        if name not in _FUNCTIONS:
            raise AttributeError(name)
        function = getattr(self._library, f"{self._prefix}_{name}")
        function.restype, *arguments = _FUNCTIONS[name]
        function.argtypes = arguments
        setattr(self, name, function)
        return function

    def tensors(self, role: str) -> list[Tensor]:
        """`role` is "input" or "output"."""
        found = (getattr(self, role)(n).contents for n in range(getattr(self, f"{role}_count")()))
        tensors = [Tensor(each.name.decode(), _shape(each), _TYPES[each.type]) for each in found]
        for index, each in enumerate(tensors if role == "input" and self.varies() else ()):
            each.least_shape = tuple(self.input_least_shape(index)[: len(each.shape)])
        return tensors

    def varies(self) -> bool:
        return hasattr(self, "sizes_vary") and bool(self.sizes_vary())

    def output_shape(self, context: c_void_p, index: int) -> tuple[int, ...]:
        return _shape(self.context_output(context, index).contents)

    def labels(self) -> tuple[str, ...]:
        return tuple(self.label(index).decode() for index in range(self.label_count()))

    def task_name(self) -> str | None:
        """Only a model with a task has the functions that predict."""
        return _TASKS[self.task()] if hasattr(self, "task") else None

    def error(self, status: int, what: str, problem: bytes | None = None) -> EdgeinferError:
        cause = (problem or self.status_message(status)).decode(errors="replace")
        if status == FILE_ERROR:
            cause = os.strerror(ctypes.get_errno())
        return _ERRORS.get(status, UsageError)(f"{what}: {cause}.")
