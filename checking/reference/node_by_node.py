"""Runs a model one node at a time, so that each node can have the engine that suits it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper, inliner, numpy_helper

from edgeinfer.core.errors import ToolError, UsageError
from edgeinfer.generator.frontend.disputes import (
    attributes_of,
    is_wrongly_copied,
    with_explicit_padding,
)
from edgeinfer.generator.frontend.order import names_read, needed_in_order
from edgeinfer.generator.graph import Array
from edgeinfer.generator.onnx_runtime import load_onnxruntime, open_session

# An array, or a list of them for a sequence.
Values = dict[str, Any]
# Given a node and one of its results, what to go on with.
Change = Callable[[NodeProto, Array], Array]

# When ONNX Runtime refuses an argument of one of these, it is an index or a length.
_TAKE_INDICES = ("Gather", "Scatter", "LSTM", "GRU", "RNN")
# Sums that ONNX Runtime lacks in float64, and that onnx.reference computes at a bearable speed.
_FLOAT64_IN_NUMPY = ("Conv", "GlobalAveragePool", "InstanceNormalization")


class NodeByNode:
    """ONNX Runtime computes each node that it can, and onnx.reference the others.

    With `float64`, a node that depends on data computes in that type if either engine can.
    Constants and sizes stay as they are, since 10 times 0.7 is 7 only in float32.
    """

    def __init__(self, model: ModelProto, *, float64: bool = False) -> None:
        if model.functions:
            # Functions of another opset stay calls.
            with suppress(RuntimeError, onnx.checker.ValidationError):
                model = inliner.inline_local_functions(model)
        self._model, self._float64 = model, float64
        graph = model.graph
        self._weights = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._outputs = [info.name for info in graph.output]
        self._variable = {info.name for info in graph.input}
        self._nodes = needed_in_order(graph.node, {*self._weights, *self._variable}, self._outputs)
        for node in self._nodes:
            if node.op_type not in ("Shape", "Size") and self._variable & set(names_read(node)):
                self._variable.update(filter(None, node.output))
        self._sessions: dict[bytes, Any] = {}
        # The operators that onnx.reference has computed.
        self.stood_in_for: set[str] = set()

    def run(self, feeds: Mapping[str, Array], change: Change | None = None) -> list[Any]:
        """`change` sees each array that depends on data."""
        values: Values = {**self._weights, **feeds}
        last_reader = {name: node for node in self._nodes for name in names_read(node)}
        for node in self._nodes:
            inputs = {name: values[name] for name in names_read(node)}
            names = list(filter(None, node.output))
            is_variable = not self._variable.isdisjoint(names)
            compute = self._compute_in_float64 if self._float64 and is_variable else self._compute
            for name, value in zip(names, compute(node, inputs), strict=True):
                may_change = is_variable and isinstance(value, np.ndarray)
                values[name] = change(node, value) if change and may_change else value
            for name in inputs:
                if last_reader[name] is node and name not in self._outputs:
                    del values[name]
        return [values[name] for name in self._outputs]

    def _compute(self, node: NodeProto, inputs: Values) -> Sequence[Any]:
        settled = _settled(node, inputs)
        # ONNX Runtime has no opinion of a dilated SAME convolution, and says so.
        is_dilated = node.op_type == "Conv" and max(attributes_of(node).get("dilations") or [1]) > 1
        try:
            results = self._in_onnx_runtime(node if is_dilated else settled, inputs)
        except Exception as refusal:  # Neither engine has a base class for its errors.
            errors = load_onnxruntime().capi.onnxruntime_pybind11_state
            takes_indices = node.op_type.startswith(_TAKE_INDICES)
            if takes_indices and isinstance(refusal, errors.InvalidArgument):
                raise UsageError(
                    f"ONNX Runtime, the reference, refuses these inputs: {refusal}\n"
                    "Give inputs that suit the model with --input, or in the parity settings."
                ) from refusal
            try:
                return self._in_onnx_reference(settled, inputs)
            except Exception as error:
                raise ToolError(
                    f"There is no reference to compare with. ONNX Runtime says: {refusal}\n"
                    f"onnx.reference says: {error}\nExport the model again with another opset."
                ) from error
        if is_wrongly_copied(node, inputs, results[0]):
            return self._in_onnx_reference(node, inputs)
        return results

    def _compute_in_float64(self, node: NodeProto, inputs: Values) -> Sequence[Any]:
        wide = _converted(inputs, np.float32, np.float64)
        with suppress(Exception):
            if node.op_type in _FLOAT64_IN_NUMPY:
                return self._in_onnx_reference(_settled(node, wide), wide)
            if node.op_type != "Resize":
                return self._in_onnx_runtime(_settled(node, wide), wide)
        return self._compute(node, _converted(inputs, np.float64, np.float32))

    def _in_onnx_runtime(self, node: NodeProto, inputs: Values) -> Sequence[Any]:
        model = self._alone(node, inputs)
        if (key := model.SerializeToString()) not in self._sessions:
            self._sessions[key] = open_session(model, is_one_node=True)
        return list(self._sessions[key].run(None, inputs))

    def _in_onnx_reference(self, node: NodeProto, inputs: Values) -> Sequence[Any]:
        from onnx.reference import ReferenceEvaluator

        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(self._alone(node, inputs)).run(None, inputs)
        self.stood_in_for.add(node.op_type)
        return [each if isinstance(each, list) else np.asarray(each, order="C") for each in results]

    def _alone(self, node: NodeProto, inputs: Values) -> ModelProto:
        graph = helper.make_graph(
            [node],
            "node",
            [_declared(name, value) for name, value in inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        source = self._model
        return ModelProto(
            ir_version=source.ir_version,
            opset_import=source.opset_import,
            functions=source.functions,
            graph=graph,
        )


def _settled(node: NodeProto, inputs: Values) -> NodeProto:
    shapes = [getattr(inputs.get(name), "shape", ()) for name in node.input]
    return with_explicit_padding(node, shapes)


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        element = helper.np_dtype_to_tensor_dtype(value[0].dtype if value else np.dtype("float32"))
        return helper.make_tensor_sequence_value_info(name, element, None)
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, element, value.shape)


def _converted(values: Values, old: type[np.floating], new: type[np.floating]) -> Values:
    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(convert, value))
        return value.astype(new) if value.dtype == old else value

    return {name: convert(value) for name, value in values.items()}
