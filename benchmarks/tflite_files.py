"""An input for a user's TFLite file, and what LiteRT makes of it."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.peers import PEERS
from benchmarks.quantise import PHOTOS, photo
from edgeinfer.core.errors import ModelError

_Tensors = dict[str, NDArray[Any]]


def evaluate(path: Path, *, with_delegate: bool = False) -> tuple[_Tensors, _Tensors, bool]:
    """The inputs, the outputs, and whether the file is quantised."""
    litert = importlib.import_module(PEERS["litert"].module)
    kinds = litert.OpResolverType
    kernels = kinds.AUTO if with_delegate else kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    inputs = {}
    try:
        interpreter = litert.Interpreter(str(path), experimental_op_resolver_type=kernels)
        interpreter.allocate_tensors()
        for details in interpreter.get_input_details():
            inputs[details["name"]] = _sample(tuple(details["shape"]), np.dtype(details["dtype"]))
            interpreter.set_tensor(details["index"], inputs[details["name"]])
        interpreter.invoke()
    except (RuntimeError, ValueError) as error:
        raise ModelError(f"LiteRT cannot run {path}: {error}") from error
    outputs = {
        d["name"]: interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()
    }
    return inputs, outputs, any(d["quantization"][0] for d in interpreter.get_tensor_details())


def _sample(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A photo where one fits, since noise would leave a quantised model's calibrated ranges."""
    levels = np.random.default_rng(0).integers(0, 256, shape)
    if len(shape) == 4 and shape[3] == 3:
        levels[:] = np.asarray(photo(PHOTOS[-1]).resize((shape[2], shape[1])))
    if dtype.kind == "f":
        return (levels / 255).astype(dtype)
    return (levels + np.iinfo(dtype).min if dtype.itemsize == 1 else levels % 2).astype(dtype)
