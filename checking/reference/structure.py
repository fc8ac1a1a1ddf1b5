"""Questions about the shape of an ONNX graph that parity asks."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper

from edgeinfer.generator.frontend.order import names_read
from edgeinfer.generator.graph import Array

# Operators whose output is their first input's elements in the same order.
RESHAPES = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Cast"})
_POINTWISE = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Min", "Max", "Erf", "Clip", "Relu"),
    *("LeakyRelu", "ThresholdedRelu", "Shrink", "Sigmoid", "HardSigmoid", "HardSwish", "Swish"),
    *("Tanh", "Gelu", "Elu", "Selu", "Celu", "Softplus", "Softsign", "Mish", "PRelu"),
}
_MOST_STEPS = 16


def attribute(node: NodeProto, name: str, default: int) -> int:
    return next((each.i for each in node.attribute if each.name == name), default)


def writers(graph: GraphProto) -> dict[str, NodeProto]:
    return {name: node for node in graph.node for name in node.output if name}


def input_names(model: ModelProto) -> list[str]:
    stored = {each.name for each in model.graph.initializer}
    return [info.name for info in model.graph.input if info.name not in stored]


def nodes_for(graph: GraphProto, names: Iterable[str]) -> list[NodeProto]:
    """The nodes that it takes to compute `names`, in the graph's order."""
    nodes = list(graph.node)
    position = {name: index for index, node in enumerate(nodes) for name in node.output}
    needed: set[int] = set()
    pending = list(names)
    while pending:
        index = position.get(pending.pop())
        if index is not None and index not in needed:
            needed.add(index)
            pending.extend(names_read(nodes[index]))
    return [nodes[index] for index in sorted(needed)]


class Assembly:
    """How a tensor was put together by Concat, followed back through reshapes and transposes."""

    def __init__(self, name: str, written_by: Mapping[str, NodeProto], depth: int = 0) -> None:
        self.name = name
        self._node = written_by.get(name) if depth < _MOST_STEPS else None
        sources: list[str] = []
        if self._node is not None and self._node.op_type == "Concat":
            sources = list(self._node.input)
        elif self._node is not None and self._node.op_type in RESHAPES | {"Transpose"}:
            sources = [self._node.input[0]]
        # Halving the depth left at each Concat bounds the tree, however the graph shares nodes.
        deeper = depth + 1 if len(sources) < 2 else (depth + _MOST_STEPS + 1) // 2
        self._sources = [Assembly(source, written_by, deeper) for source in sources]
        if len(sources) == 1 and not self._sources[0]._sources:
            self._sources = []

    def names(self) -> Iterator[str]:
        """The tensors whose shapes `parts` needs."""
        yield self.name
        for source in self._sources:
            yield from source.names()

    def parts(self, values: Mapping[str, Array]) -> Array:
        """For each element, the number of the concatenated tensor that it came from."""
        shape = values[self.name].shape
        if self._node is None or not self._sources:
            return np.zeros(shape, np.int32)
        pieces = [source.parts(values) for source in self._sources]
        if self._node.op_type == "Concat":
            firsts = np.cumsum([0] + [piece.max(initial=0) + 1 for piece in pieces[:-1]])
            numbered = [piece + first for piece, first in zip(pieces, firsts, strict=True)]
            return np.concatenate(numbered, attribute(self._node, "axis", 1))
        if self._node.op_type == "Transpose":
            return pieces[0].transpose(*map(helper.get_attribute_value, self._node.attribute))
        return pieces[0].reshape(shape)


def activation_inputs(graph: GraphProto) -> set[str]:
    """The tensors that are read only by functions of their own values, however those are spelt."""
    constants = {each.name for each in graph.initializer}
    roots: dict[str, str] = {}
    inputs, others = set(), {value.name for value in graph.output}
    for node in graph.node:
        data = [name for name in names_read(node) if name not in constants]
        sources = {roots.get(name, name) for name in data}
        if not data:
            constants.update(node.output)
        elif node.op_type in _POINTWISE and len(sources) == 1:
            roots[node.output[0]] = sources.pop()
            inputs.update(data)
        else:
            others.update(data)
    return inputs - others
