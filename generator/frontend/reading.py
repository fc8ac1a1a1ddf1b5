"""One pass over a model's nodes, at given input shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx

from edgeinfer.generator.frontend import checks, protos
from edgeinfer.generator.frontend.folding import infer_outputs
from edgeinfer.generator.frontend.inputs import input_types, read_input
from edgeinfer.generator.frontend.open_sizes import Trial
from edgeinfer.generator.frontend.order import names_read, node_name
from edgeinfer.generator.frontend.readers.source import NeedsBound, NeedsConstant, Refusal
from edgeinfer.generator.frontend.refusals import Refusals
from edgeinfer.generator.frontend.translator import Scope, Translator
from edgeinfer.generator.graph import FLOAT, Shape, Tensor
from edgeinfer.generator.symbolic import symbols_of

_MOST_IN_SETTING = 4


class Reading:
    def __init__(
        self,
        model: onnx.ModelProto,
        nodes: Sequence[onnx.NodeProto],
        weights: Scope,
        shapes: Mapping[str, Shape],
        bounds: Mapping[str, int],
    ) -> None:
        self.translator = Translator(model, bounds)
        self.translator.symbols += symbols_of(*(n for shape in shapes.values() for n in shape))
        self.scope = replace(weights, tensors=weights.tensors.new_child())
        self.inputs: list[Tensor] = []
        self._nodes, self._refusals = nodes, Refusals()
        for name, tensor in weights.tensors.items():
            assert tensor is not None
            self.translator.define(self.scope, name, tensor)
        for name, declared in input_types(model.graph).items():
            try:
                tensor = read_input(name, shapes[name], declared)
            except Refusal as refusal:
                self._refusals.lose(name, f"input {name!r}: {refusal}")
                self.inputs.append(Tensor(name, (), FLOAT))
                continue
            self.inputs.append(tensor)
            if not tensor.size:
                tensor = Tensor.constant(name, np.zeros(tensor.shape, tensor.dtype))
            self.translator.define(self.scope, name, tensor)

    def first_mismatch(self) -> Trial:
        """Passes over the operators that no shapes would help."""
        for node in self._nodes:
            try:
                if self._is_ready(node):
                    self.translator.translate(node, self.scope)
            except Refusal:
                if not self.translator.unsupported(node, self.scope.opset):
                    return Trial(self.translator.count, self.translator.latest_inputs)
                self._stand_in(node)
        return Trial(self.translator.count)

    def translate_all(self, wanted: Sequence[str]) -> Refusals:
        """Carries on past a refusal, as far as shapes are known, so that one run reports all."""
        refusals, tensors = self._refusals, self.scope.tensors
        # Tensors of unknown shape that would be folded if the nodes before them could be built.
        would_fold: set[str] = set()

        def is_constant(name: str) -> bool:
            tensor = tensors.get(name)
            return name in would_fold or (tensor is not None and tensor.value is not None)

        for node in self._nodes:
            refusals.follow(node)
            read = names_read(node)
            try:
                if self._is_ready(node):
                    self.translator.translate(node, self.scope)
                    continue
                if node.op_type in ("Shape", "Size") or all(map(is_constant, read)):
                    would_fold.update(node.output)
                elif reason := self.translator.unsupported(node, self.scope.opset):
                    raise Refusal(reason)
            except Refusal as refusal:
                refusals.add(node, str(refusal))
                if isinstance(refusal, NeedsBound):
                    refusals.unbounded.append(node_name(node))
                if isinstance(refusal, NeedsConstant) and refusal.tensor:
                    refusals.settings.update(dict.fromkeys(self._settings_behind(refusal.tensor)))
                if read and all(map(is_constant, read)):
                    would_fold.update(node.output)
                elif read and self._is_ready(node):
                    self._stand_in(node)
            if node.op_type != "If" or not all(map(is_constant, node.input)):
                self._look_inside(node, "")
        for name in wanted:
            try:
                if tensor := tensors.get(name):
                    checks.check_runtime_tensor(tensor)
            except Refusal as refusal:
                refusals.lose(name, f"output {name!r}: {refusal}")
        return refusals

    def _settings_behind(self, tensor: Tensor) -> list[str]:
        """The inputs that `tensor` is computed from, if they are all a few numbers."""
        needed = {tensor}
        for node in reversed(self.translator.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.operands)
        inputs = [each for each in self.inputs if each in needed]
        are_few = all(not each.varies and each.size <= _MOST_IN_SETTING for each in inputs)
        return [each.name for each in inputs] if are_few else []

    def _is_ready(self, node: onnx.NodeProto) -> bool:
        return all(name in self.scope.tensors for name in names_read(node))

    def _look_inside(self, node: onnx.NodeProto, callers: str) -> None:
        """For the operators in branches and loops that were not read to their end."""
        callers += f"{node_name(node)}/"
        for inner in (each for item in node.attribute for each in item.g.node):
            try:
                if reason := self.translator.unsupported(inner, self.scope.opset):
                    raise Refusal(reason)
            except Refusal as refusal:
                self._refusals.add(inner, str(refusal), callers)
            self._look_inside(inner, callers)

    def _stand_in(self, node: onnx.NodeProto) -> None:
        """Define a refused node's outputs where ONNX knows their shapes and they could be held."""
        try:
            if schema := checks.find_schema(node, self.scope.opset):
                inputs = [self.scope.tensors.get(name) for name in node.input]
                for tensor in filter(None, infer_outputs(node, schema, inputs)):
                    protos.check_size(tensor.shape, tensor.dtype)
                    checks.check_runtime_tensor(tensor)
                    self.translator.define(self.scope, tensor.name, tensor)
        except Refusal:
            pass
