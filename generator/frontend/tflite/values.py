"""What each of the file's tensors has become in the graph, and the way to add nodes to it."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx import ModelProto, helper

from edgeinfer.generator.frontend.tflite.constants import value_of
from edgeinfer.generator.frontend.tflite.model import FileTensor
from edgeinfer.generator.frontend.translator import Scope, Translator
from edgeinfer.generator.graph import Origin, Tensor

# From the file's NHWC to the NCHW of the graph's image operations, and back.
TO_IMAGE = (0, 3, 1, 2)
TO_FILE = (0, 2, 3, 1)

_OPSET = 20


@dataclass
class Value:
    """`tensor` has the file's element type. Memory is channels-last in either order of axes."""

    tensor: Tensor
    is_image: bool = False
    # A view with the axes in the other order, once something has asked for it.
    reordered: Tensor | None = None
    # The real numbers of a quantised image, if a way to them is better than decoding it.
    real_image: Tensor | None = None


@dataclass
class Values:
    known: dict[str, Value] = field(default_factory=dict)
    # Passes know two nodes to have one encoding by its being the same two tensors.
    encodings: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)
    translator: Translator = field(default_factory=lambda: Translator(ModelProto()))
    _count: int = 0

    def of(self, tensor: FileTensor) -> Value:
        if tensor.name not in self.known:
            self.known[tensor.name] = Value(Tensor.constant(tensor.name, value_of(tensor)))
        return self.known[tensor.name]

    def compute(
        self,
        origin: Origin,
        op_type: str,
        inputs: Sequence[Tensor | None],
        count: int,
        attributes: dict[str, Any],
    ) -> list[Tensor]:
        """The results of an ONNX operator, whose reader checks, folds and budgets it."""
        scope, translator = Scope(ChainMap(), _OPSET), self.translator
        names = [str(index) if tensor else "" for index, tensor in enumerate(inputs)]
        for name, tensor in zip(names, inputs, strict=True):
            if tensor:
                translator.define(scope, name, tensor)
        outputs = [f"{origin.name}#{self._count + index}" for index in range(count)]
        self._count += count
        first = len(translator.nodes)
        node = helper.make_node(op_type, names, outputs, origin.name, **attributes)
        translator.translate(node, scope)
        for added in translator.nodes[first:]:
            added.origins = (origin,)
        results = [tensor for name in outputs if (tensor := scope.tensors[name])]
        for tensor in results:
            if tensor not in inputs:
                tensor.in_model = False
                # Messages and the list of weights then speak of what the file has.
                if tensor.value is not None and inputs[0]:
                    tensor.name = inputs[0].name
        return results
