"""An ONNX node as an operator's reader sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgeinfer.generator.graph import Array, DType, Node, Origin, Shape, Tensor, format_shape
from edgeinfer.generator.limits import MAX_NODES

_REQUIRED: Any = object()


class Refusal(Exception):
    """Why a node cannot be built: what was expected and what was found. The importer names it."""


@dataclass
class Source:
    """Attributes are plain Python: int, float, str, tuples of those, or an array.

    The importer refuses a node with an attribute that its reader did not ask for.
    """

    origin: Origin
    opset: int
    inputs: list[Tensor | None]
    # An empty name is an output that nobody wants.
    output_names: list[str]
    attributes: dict[str, Any]
    unread: set[str] = field(init=False)
    nodes: list[Node] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.unread = set(self.attributes)

    @property
    def op_type(self) -> str:
        return self.origin.op_type

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        self.unread.discard(name)
        if name not in self.attributes and default is _REQUIRED:
            raise Refusal(f"expected the attribute {name}, got none")
        return self.attributes.get(name, default)

    def optional(self, index: int) -> Tensor | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def input(self, index: int) -> Tensor:
        tensor = self.optional(index)
        if tensor is None:
            raise Refusal(f"expected an input at position {index}, got none")
        return tensor

    def constant(self, index: int, role: str) -> Array:
        tensor = self.input(index)
        if tensor.value is None:
            raise Refusal(f"expected constant {role}, got {tensor.name!r}, which depends on data")
        return tensor.value

    def integers(self, index: int, role: str) -> tuple[int, ...]:
        """A constant input that is a list of sizes, axes or the like."""
        values = self.constant(index, role)
        if values.ndim > 1 or values.size > MAX_NODES:
            raise Refusal(f"expected a short list as {role}, got {format_shape(values.shape)}")
        return tuple(int(value) for value in values.flat)

    def literal(self, value: Any, dtype: DType) -> Tensor:
        """A constant that the node's definition calls for."""
        return Tensor.constant(f"{self.origin.name}#constant", np.asarray(value, dtype))

    def wants_output(self, index: int) -> bool:
        return index < len(self.output_names) and bool(self.output_names[index])

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise Refusal(f"expected an axis from {-rank} to {rank - 1}, got {axis}")
        return axis % rank

    def emit(
        self,
        op: str,
        inputs: Sequence[Tensor | None],
        shape: Shape,
        dtype: DType | None = None,
        **attributes: Any,
    ) -> Tensor:
        """Add a node with one output, by default of its first input's type."""
        first = inputs[0]
        assert first is not None
        result = (shape, first.dtype if dtype is None else dtype)
        return self.emit_many(op, inputs, [result], **attributes)[0]

    def emit_many(
        self,
        op: str,
        inputs: Sequence[Tensor | None],
        results: Sequence[tuple[Shape, DType]],
        /,
        **attributes: Any,
    ) -> list[Tensor]:
        """Add a node. The importer gives ONNX's names to the tensors that the reader returns."""
        outputs = [
            Tensor(f"{self.origin.name}#{len(self.nodes)}.{index}", tuple(shape), dtype)
            for index, (shape, dtype) in enumerate(results)
        ]
        self.nodes.append(Node(op, list(inputs), outputs, attributes, (self.origin,)))
        return outputs
