"""Describe a network layer by layer, with PyTorch's names, and get ONNX."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.frontend.builtin.parameters import (
    Array,
    RandomWeights,
    StateDict,
    unit_gain,
)
from edgeinfer.generator.onnx_runtime import open_session

_OPSET = 13
_IR_VERSION = 7
# 1 GiB. An ONNX file holds 2.
_MAX_LAYER_WEIGHTS = 1 << 28


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor, and what it holds when the network is given seeded noise."""

    name: str
    sample: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sample.shape

    @property
    def channels(self) -> int:
        return self.shape[1]


class Network:
    """Each method adds a layer and returns its output, which has the layer's name.

    A layer named `layer1.0.conv1` takes the parameters `layer1.0.conv1.weight` and so on. Every
    layer runs as it is added. That gives its shape, and lets random weights be scaled so that
    activations neither die nor explode, whatever the structure.
    """

    def __init__(self, name: str, weights: StateDict | RandomWeights) -> None:
        self.name = name
        self.weights = weights
        self._inputs: list[Value] = []
        self._constants: list[Value] = []
        self._nodes: list[onnx.NodeProto] = []
        self._names: set[str] = set()

    def input(self, name: str, shape: Sequence[int]) -> Value:
        value = self._value(name, RandomWeights().normal(name, tuple(shape)))
        self._inputs.append(value)
        return value

    def constant(self, name: str, array: Array) -> Value:
        value = self._value(name, array)
        self._constants.append(value)
        return value

    def node(self, operator: str, name: str, *inputs: Value | Array, **attributes: Any) -> Value:
        """Any ONNX operator of opset 13 that has one output. Arrays become constants."""
        values = [
            each if isinstance(each, Value) else self.constant(f"{name}.{index}", each)
            for index, each in enumerate(inputs)
        ]
        node = helper.make_node(operator, [v.name for v in values], [name], name, **attributes)
        self._claim(name)
        self._nodes.append(node)
        return Value(name, _evaluate(node, values))

    def conv(
        self,
        x: Value,
        name: str,
        channels: int,
        kernel: int,
        *,
        stride: int = 1,
        padding: int | None = None,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = False,
    ) -> Value:
        """`padding` defaults to what keeps the size at stride 1."""
        return self._weighted(
            "Conv",
            name,
            x,
            (channels, x.channels // groups, kernel, kernel),
            bias,
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[dilation * (kernel - 1) // 2 if padding is None else padding] * 4,
            dilations=[dilation] * 2,
            group=groups,
        )

    def linear(self, x: Value, name: str, features: int, *, bias: bool = True) -> Value:
        return self._weighted("Gemm", name, x, (features, x.channels), bias, transB=1)

    def batch_norm(self, x: Value, name: str, epsilon: float = 1e-5) -> Value:
        centres = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
        parameters = [
            self._vector(f"{name}.{key}", x.channels, centre) for key, centre in centres.items()
        ]
        return self.node("BatchNormalization", name, x, *parameters, epsilon=epsilon)

    def relu(self, x: Value, name: str) -> Value:
        return self.node("Relu", name, x)

    def relu6(self, x: Value, name: str) -> Value:
        return self.node("Clip", name, x, np.array(0, np.float32), np.array(6, np.float32))

    def sigmoid(self, x: Value, name: str) -> Value:
        return self.node("Sigmoid", name, x)

    def silu(self, x: Value, name: str) -> Value:
        return self.mul(x, self.sigmoid(x, f"{name}.sigmoid"), name)

    def softmax(self, x: Value, name: str, axis: int = 1) -> Value:
        return self.node("Softmax", name, x, axis=axis)

    def add(self, a: Value, b: Value, name: str) -> Value:
        return self.node("Add", name, a, b)

    def mul(self, a: Value, b: Value, name: str) -> Value:
        return self.node("Mul", name, a, b)

    def concat(self, values: Sequence[Value], name: str, axis: int = 1) -> Value:
        return self.node("Concat", name, *values, axis=axis)

    def split(self, x: Value, name: str, sizes: Sequence[int], axis: int = 1) -> list[Value]:
        """The parts are named `name.0`, `name.1` and so on."""
        if sum(sizes) != x.shape[axis]:
            raise ModelError(f"Layer {name!r} cannot split {x.shape} into {sizes} on axis {axis}.")
        samples = np.split(x.sample, np.cumsum(sizes)[:-1], axis)
        parts = [self._value(f"{name}.{index}", sample) for index, sample in enumerate(samples)]
        inputs = [x.name, self.constant(f"{name}.sizes", np.array(sizes, np.int64)).name]
        outputs = [part.name for part in parts]
        self._nodes.append(helper.make_node("Split", inputs, outputs, name, axis=axis))
        return parts

    def max_pool(self, x: Value, name: str, kernel: int, stride: int, padding: int = 0) -> Value:
        return self.node(
            "MaxPool", name, x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[padding] * 4
        )

    def global_average_pool(self, x: Value, name: str) -> Value:
        return self.node("GlobalAveragePool", name, x)

    def flatten(self, x: Value, name: str) -> Value:
        return self.node("Flatten", name, x, axis=1)

    def classes(self, layer: str, default: int) -> int:
        """How many outputs the state dict gives `layer`, so that a fine-tuned head fits."""
        if isinstance(self.weights, StateDict):
            return self.weights.length(f"{layer}.weight", default)
        return default

    def finish(self, outputs: Mapping[str, Value]) -> onnx.ModelProto:
        """The model, with its outputs under the names given. Checks that the state dict fitted."""
        if isinstance(self.weights, StateDict):
            self.weights.check(self.name)
        values = list(outputs.values())
        named = [
            self._named(value, name, is_shared=values.count(value) > 1)
            for name, value in outputs.items()
        ]
        model = _model(self.name, self._nodes, self._inputs, [_declare(value) for value in named])
        for constant in self._constants:
            model.graph.initializer.append(numpy_helper.from_array(constant.sample, constant.name))
        if isinstance(self.weights, RandomWeights):
            model.doc_string = "Random weights: the outputs mean nothing."
        return model

    def _named(self, value: Value, name: str, is_shared: bool) -> Value:
        if value.name == name:
            return value
        producers = [node for node in self._nodes if node.output[0] == value.name]
        if is_shared or not producers or any(value.name in node.input for node in self._nodes):
            return self.node("Identity", name, value)
        producers[0].output[0] = name
        return self._value(name, value.sample)

    def _claim(self, name: str) -> None:
        if name in self._names:
            raise ModelError(f"{self.name} has two layers named {name!r}. Rename one.")
        self._names.add(name)

    def _value(self, name: str, sample: Array) -> Value:
        self._claim(name)
        return Value(name, sample)

    def _vector(self, key: str, length: int, random_centre: float) -> Value:
        if isinstance(self.weights, StateDict):
            return self.constant(key, self.weights.take(key, (length,)))
        return self.constant(key, self.weights.near(key, (length,), random_centre))

    def _weighted(
        self,
        operator: str,
        name: str,
        x: Value,
        shape: tuple[int, ...],
        bias: bool,
        **attributes: Any,
    ) -> Value:
        key = f"{name}.weight"
        if math.prod(shape) > _MAX_LAYER_WEIGHTS:
            raise ModelError(
                f"Layer {name!r} would have {math.prod(shape):,} weights, and the limit is "
                f"{_MAX_LAYER_WEIGHTS:,}. Give it a smaller input."
            )
        if isinstance(self.weights, StateDict):
            weight = self.weights.take(key, shape)
        else:
            weight = self.weights.normal(key, shape)
            trial = helper.make_node(operator, [x.name, key], [name], name, **attributes)
            weight *= unit_gain(_evaluate(trial, [x, Value(key, weight)]))
        inputs = [x, self.constant(key, weight)]
        if bias:
            inputs.append(self._vector(f"{name}.bias", shape[0], 0))
        return self.node(operator, name, *inputs, **attributes)


# Adds a model's layers to a network, and returns its outputs by name.
Description = Callable[[Network, Value], Mapping[str, Value]]


def describe(
    name: str, description: Description, shape: Sequence[int], weights: StateDict | RandomWeights
) -> onnx.ModelProto:
    """The model that `description` makes of one input, which is named `input`."""
    network = Network(name, weights)
    return network.finish(description(network, network.input("input", shape)))


def _declare(value: Value) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(value.sample.dtype)
    return helper.make_tensor_value_info(value.name, element, value.shape)


def _model(
    name: str,
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[Value],
    outputs: Sequence[onnx.ValueInfoProto],
) -> onnx.ModelProto:
    return helper.make_model(
        helper.make_graph(nodes, name, [_declare(value) for value in inputs], outputs),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="edgeinfer",
    )


def _evaluate(node: onnx.NodeProto, inputs: Sequence[Value]) -> Array:
    distinct = list({value.name: value for value in inputs}.values())
    model = _model(node.name, [node], distinct, [helper.make_empty_tensor_value_info(node.name)])
    try:
        session = open_session(model, is_one_node=True)
        return np.asarray(session.run(None, {value.name: value.sample for value in distinct})[0])
    except Exception as error:  # ONNX Runtime's errors have no narrower base.
        shapes = ", ".join(str(value.shape) for value in inputs)
        raise ModelError(
            f"Layer {node.name!r} ({node.op_type}) cannot take inputs of shape {shapes}: {error}"
        ) from error
