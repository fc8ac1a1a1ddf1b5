"""Gives a device's tensors the float model's names, and turns 8-bit values into floats."""

import numpy as np
from onnx import ModelProto, numpy_helper

from edgeinfer.checking.accuracy_loss.float_names import float_names
from edgeinfer.checking.reference.quantised import quantiser_of, step_names
from edgeinfer.checking.reference.structure import attribute, writers
from edgeinfer.generator.graph import Array, DType


class Counterparts:
    """`model` is the one that the device computes, which in fp16 is the float model."""

    def __init__(self, model: ModelProto, float_model: ModelProto) -> None:
        self._written_by = writers(model.graph)
        self.float_names = float_names(model, float_model)
        self._constants = {each.name: each for each in model.graph.initializer} | {
            name: node.attribute[0].t
            for name, node in self._written_by.items()
            if node.op_type == "Constant" and node.attribute[0].HasField("t")
        }

    def as_float(self, name: str, value: Array) -> Array | None:
        """None for integers that stand for no floats, such as indices."""
        if value.dtype.kind == "f":
            return value
        if (steps := self._steps(name, value.ndim)) is None:
            return None
        scale, zero_point = steps
        return np.asarray((value - zero_point) * scale, np.float32)

    def rounded(self, name: str, dtype: DType, floats: Array) -> Array:
        """The nearest to `floats` that the device's tensor `name` can hold."""
        if dtype.kind == "f" or self._steps(name, floats.ndim) is None:
            return floats
        return np.asarray(self.as_float(name, self.as_stored(name, dtype, floats)))

    def as_stored(self, name: str, dtype: DType, values: Array) -> Array:
        """The float model's `values` as the device's tensor `name` would hold them."""
        is_rounded = values.dtype.kind == "f" and dtype.kind != "f"
        if is_rounded and (steps := self._steps(name, values.ndim)):
            (scale, zero_point), limits = steps, np.iinfo(dtype)
            values = np.clip(np.rint(values / scale) + zero_point, limits.min, limits.max)
        return values.astype(dtype)

    def _steps(self, name: str, rank: int) -> tuple[Array, Array] | None:
        """The scale and zero point, if they are constant."""
        node = quantiser_of(name, self._written_by)
        if node is None or not set(filter(None, step_names(node))) <= self._constants.keys():
            return None
        scale, zero_point = (
            numpy_helper.to_array(self._constants[each]).astype(np.float32) if each else np.zeros(1)
            for each in step_names(node)
        )
        shape = [1] * rank
        if scale.size > 1:
            # A move may have taken the axis elsewhere.
            if name != node.output[0] or scale.ndim > 1:
                return None
            shape[attribute(node, "axis", 1)] = -1
        return scale.reshape(shape), zero_point.reshape(shape)
