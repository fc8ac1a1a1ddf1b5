"""Pins inputs to values, which makes them constants of the model."""

import math
from collections.abc import Mapping

import numpy as np
import onnx

from edgeinfer.core.binding.inputs import conform
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.suggestions import suggest
from edgeinfer.generator.frontend.inputs import Sizes, fits, input_types
from edgeinfer.generator.frontend.protos import declared_sizes, dtype_of, format_sizes
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.graph import Array, Shape, format_shape


def with_values(model: onnx.ModelProto, values: Mapping[str, Array]) -> onnx.ModelProto:
    """Changes `model`. A flat list fills whatever shape the input declares."""
    types = input_types(model.graph)
    for name, value in values.items():
        if name not in types:
            hint = suggest(name, types, "Inputs")
            raise UsageError(f"--value names {name!r}, and the model has no such input. {hint}")
        try:
            dtype = dtype_of(types[name].tensor_type.elem_type)
        except Refusal as refusal:
            raise UsageError(f"--value cannot pin {name!r}: {refusal}.") from None
        shape = _shape_for(name, value, declared_sizes(types[name]))
        array = conform(value.reshape(shape), TensorInfo(name=name, shape=shape, dtype=dtype.name))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    if values:
        kept = [each for each in model.graph.input if each.name not in values]
        del model.graph.input[:]
        model.graph.input.extend(kept)
        # Before version 4, a constant had to be listed as an input too.
        model.ir_version = max(model.ir_version, 4)
    return model


def _shape_for(name: str, value: Array, sizes: Sizes | None) -> Shape:
    if sizes is None or fits(value.shape, sizes):
        return value.shape
    known = math.prod(size for size in sizes if isinstance(size, int))
    open_axes = [axis for axis, size in enumerate(sizes) if isinstance(size, str)]
    shape = [size if isinstance(size, int) else 1 for size in sizes]
    if open_axes and known:
        shape[open_axes[-1]] = value.size // known
    if value.ndim > 1 or math.prod(shape) != value.size:
        raise UsageError(
            f"--value gives input {name!r} the shape {format_shape(value.shape)}, but the model "
            f"declares {format_sizes(sizes)}."
        )
    return tuple(shape)
