"""Finds the float model's tensor for each of a device's, and turns 8-bit values into floats."""

from collections import Counter, defaultdict

import numpy as np
from onnx import ModelProto, NodeProto, numpy_helper

from edgeinfer.checking.reference.quantised import quantiser_of, step_names
from edgeinfer.checking.reference.structure import attribute, writers
from edgeinfer.generator.graph import Array, DType

# What ONNX Runtime's quantiser adds to a tensor's name.
_SUFFIXES = (
    "_QuantizeLinear_Output",
    "_QuantizeLinear_Input",
    "_DequantizeLinear_Output",
    "_quantized",
)


class Counterparts:
    """`model` is the one that the device computes, which in fp16 is the float model."""

    def __init__(self, model: ModelProto, float_model: ModelProto) -> None:
        self._written_by = writers(model.graph)
        self._float_names = {*writers(float_model.graph), *input_names(float_model)}
        self._constants = {each.name: each for each in model.graph.initializer} | {
            name: node.attribute[0].t
            for name, node in self._written_by.items()
            if node.op_type == "Constant" and node.attribute[0].HasField("t")
        }
        # The tensors that hold the same values on the other side of a conversion.
        self._converted: defaultdict[str, list[str]] = defaultdict(list)
        for node in model.graph.node:
            if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
                self._converted[node.output[0]].append(node.input[0])
                self._converted[node.input[0]].append(node.output[0])
        # A QLinear node's range may stand for the Relu after it, while its result keeps its name.
        kept = {self._namesake(node.output[0]) for node in _clamps(model)}
        readers = Counter(name for node in float_model.graph.node for name in node.input)
        self._clamped: dict[str, str] = {
            node.input[0]: node.output[0]
            for node in _clamps(float_model)
            if node.output[0] not in kept and readers[node.input[0]] == 1
        }

    def float_name(self, name: str) -> str | None:
        namesake = self._namesake(name)
        if namesake and quantiser_of(name, self._written_by):
            return self._clamped.get(namesake, namesake)
        return namesake

    def _namesake(self, name: str) -> str | None:
        stems = map(name.removesuffix, _SUFFIXES)
        candidates = (*stems, *self._converted.get(name, ()))
        return next((each for each in candidates if each in self._float_names), None)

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
        if dtype.kind == "f" or (steps := self._steps(name, floats.ndim)) is None:
            return floats
        scale, zero_point = steps
        limits = np.iinfo(dtype)
        levels = np.clip(np.rint(floats / scale) + zero_point, limits.min, limits.max)
        return np.asarray((levels - zero_point) * scale, np.float32)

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


def _clamps(model: ModelProto) -> list[NodeProto]:
    return [node for node in model.graph.node if node.op_type in ("Relu", "Clip")]


def input_names(model: ModelProto) -> list[str]:
    stored = {each.name for each in model.graph.initializer}
    return [info.name for info in model.graph.input if info.name not in stored]
