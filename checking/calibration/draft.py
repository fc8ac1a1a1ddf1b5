"""An ONNX graph while it is being made ready for the quantiser."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from onnx import ModelProto, NodeProto, helper, numpy_helper

from edgeinfer.generator.frontend.order import names_read
from edgeinfer.generator.frontend.protos import attribute_value
from edgeinfer.generator.graph import Array, Tensor


@dataclass
class Draft:
    # The model's opsets, functions, inputs and outputs, around an empty graph.
    shell: ModelProto
    # In an order in which they can run, each with a name of its own. None is constant.
    nodes: list[NodeProto]
    # Every tensor's shape and type, and each constant's value.
    tensors: dict[str, Tensor]
    # The names of the nodes that stay in float.
    kept: set[str]

    @property
    def outputs(self) -> set[str]:
        return {value.name for value in self.shell.graph.output}

    def constant(self, name: str) -> Array | None:
        return self.tensors[name].value if name else None

    def data_inputs(self, node: NodeProto) -> list[str]:
        return [name for name in names_read(node) if self.constant(name) is None]

    def add_constant(self, name: str, value: Array) -> str:
        name = unused_name(name, self.tensors)
        self.tensors[name] = Tensor.constant(name, value)
        return name

    def sole_readers(self) -> dict[str, NodeProto]:
        """For each tensor that only one node needs, that node."""
        readers = defaultdict(list)
        for node in self.nodes:
            for name in names_read(node):
                readers[name].append(node)
        outputs = self.outputs
        return {
            name: nodes[0]
            for name, nodes in readers.items()
            if len(nodes) == 1 and name not in outputs
        }

    def remove(self, nodes: Sequence[NodeProto]) -> None:
        names = {node.name for node in nodes}
        self.nodes = [node for node in self.nodes if node.name not in names]

    def model(self) -> ModelProto:
        model = ModelProto()
        model.CopyFrom(self.shell)
        graph, outputs = model.graph, self.outputs
        graph.node.extend(self.nodes)
        read = {name for node in self.nodes for name in names_read(node)} | outputs
        for name in sorted(read):
            if (value := self.constant(name)) is not None:
                graph.initializer.append(numpy_helper.from_array(value, name))
        # The quantiser passes over a tensor whose type it is not told.
        for name in (name for node in self.nodes for name in node.output):
            if name in self.tensors and name not in outputs:
                element = helper.np_dtype_to_tensor_dtype(self.tensors[name].dtype)
                graph.value_info.append(helper.make_tensor_value_info(name, element, None))
        return model


def unused_name(name: str, taken: Container[str]) -> str:
    names = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(each for each in names if each not in taken)


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {each.name: attribute_value(each) for each in node.attribute}


def set_attributes(node: NodeProto, attributes: Mapping[str, Any]) -> None:
    del node.attribute[:]
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
