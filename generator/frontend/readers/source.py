"""An ONNX node as an operator's reader sees it, and the registry of readers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.data_sizes import DataSizes
from edgeinfer.generator.graph import (
    INT64,
    Array,
    DType,
    Node,
    Operation,
    Origin,
    Shape,
    Tensor,
    format_shape,
)
from edgeinfer.generator.limits import MAX_NODES, MAX_TABLE_ENTRIES
from edgeinfer.generator.symbolic import greatest, varies

_REQUIRED: Any = object()
_Number = TypeVar("_Number", int, float)


class Refusal(Exception):
    """Why a node cannot be built: what was expected and what was found. The importer names it."""


class BadValues(Refusal):
    """A refusal that holds even for a node that could be folded into a constant."""


class NeedsConstant(Refusal):
    """`tensor` decides a shape or the like. Pinning the inputs behind it would settle that."""

    def __init__(self, reason: str, tensor: Tensor | None) -> None:
        super().__init__(reason)
        self.tensor = tensor


class NeedsBound(NeedsConstant):
    """The node's result is as long as `tensor` says. A --bound would settle that too."""


class NeedsFloat(Refusal):
    """The kernel is for float32 alone. A node on doubles is then read again, on floats."""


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
    # Gives a node's outputs their values if it is constant.
    fold: Callable[[Node], bool]
    data_sizes: DataSizes
    unread: set[str] = field(init=False)
    nodes: list[Node] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    table_entries: int = 0

    def __post_init__(self) -> None:
        self.unread = set(self.attributes)
        self.op_type = self.origin.op_type

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        self.unread.discard(name)
        if name not in self.attributes and default is _REQUIRED:
            raise Refusal(f"expected the attribute {name}, got none")
        return self.attributes.get(name, default)

    def typed_attribute(self, name: str, default: _Number) -> _Number:
        """For operators outside ONNX's own domain, which no schema has checked."""
        value = self.attribute(name, default)
        if not isinstance(value, type(default)):
            raise Refusal(f"expected the attribute {name} as {type(default).__name__}")
        return value

    def attributes_among(self, *names: str) -> dict[str, Any]:
        return {name: self.attribute(name) for name in names if name in self.attributes}

    def require_inputs(self, least: int, most: int) -> None:
        if not least <= len(self.inputs) <= most:
            raise Refusal(f"expected {least} to {most} inputs, got {len(self.inputs)}")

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
            cause = "data" if tensor.formulas is None else "a size that varies"
            raise NeedsConstant(
                f"expected constant {role}, got {tensor.name!r}, which depends on {cause}", tensor
            )
        return tensor.value

    def integers(self, index: int, role: str) -> tuple[int, ...]:
        """A constant input that is a list of sizes, axes or the like."""
        values = self.constant(index, role)
        if values.ndim > 1 or values.size > MAX_NODES:
            raise Refusal(f"expected a short list as {role}, got {format_shape(values.shape)}")
        return tuple(int(value) for value in values.flat)

    def sizes(self, index: int, role: str) -> tuple[int, ...]:
        """As `integers`, for a reader that takes sizes that vary."""
        tensor = self.input(index)
        if tensor.formulas is None or tensor.dtype.kind != "i":
            return self.integers(index, role)
        return tuple(tensor.formulas.flat)

    def literal(self, value: Any, dtype: DType) -> Tensor:
        """A constant that the node's definition calls for, or a size, or a tuple of them."""
        values, shape = (value, (len(value),)) if isinstance(value, tuple) else ((value,), ())
        if varies(*values):
            (sizes,) = self.emit_many(ops.Sizes(values), [], [(shape, INT64)])
            return sizes if dtype == INT64 else self.emit(ops.Cast(), [sizes], shape, dtype)
        return Tensor.constant(f"{self.origin.name}#constant", np.asarray(value, dtype))

    def reserve_table(self, entries: int, axis: int) -> None:
        """Call this before making a table of positions along an axis."""
        entries = greatest(entries)
        if entries > MAX_TABLE_ENTRIES:
            raise Refusal(
                f"axis {axis} needs {entries:,} source positions, over the limit of "
                f"{MAX_TABLE_ENTRIES:,}"
            )
        self.table_entries += entries

    def warn(self, text: str) -> None:
        self.warnings.append(f"{self.origin.name!r} ({self.origin.op_type}): {text}")

    def wants_output(self, index: int) -> bool:
        return index < len(self.output_names) and bool(self.output_names[index])

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise Refusal(f"expected an axis from {-rank} to {rank - 1}, got {axis}")
        return axis % rank

    def folded(self, tensor: Tensor) -> Tensor:
        """`tensor`, which has its value from now on if the nodes that make it are constant."""
        for node in self.nodes:
            self.fold(node)
        return tensor

    def read_as(
        self, op_type: str, inputs: Sequence[Tensor | None], opset: int = 13, **attributes: Any
    ) -> Tensor:
        """Emit, as a part of this node, what another ONNX operator with one output would."""
        inner = replace(self, opset=opset, inputs=list(inputs), attributes=attributes)
        inner.output_names, inner.op_type = self.output_names[:1], op_type
        result = OPERATORS[op_type].read(inner)
        return result if isinstance(result, Tensor) else result[0]

    def emit(
        self,
        op: Operation,
        inputs: Sequence[Tensor | None],
        shape: Shape,
        dtype: DType | None = None,
    ) -> Tensor:
        """Add a node with one output, by default of its first input's type."""
        first = inputs[0]
        assert first is not None
        result = (shape, first.dtype if dtype is None else dtype)
        return self.emit_many(op, inputs, [result])[0]

    def emit_many(
        self, op: Operation, inputs: Sequence[Tensor | None], results: Sequence[tuple[Shape, DType]]
    ) -> list[Tensor]:
        """Add a node. The importer gives ONNX's names to the tensors that the reader returns."""
        outputs = [
            Tensor(f"{self.origin.name}#{len(self.nodes)}.{index}", tuple(shape), dtype)
            for index, (shape, dtype) in enumerate(results)
        ]
        self.nodes.append(Node(op, list(inputs), outputs, (self.origin,)))
        return outputs


# Returns the tensors that stand for the node's outputs, in order.
Reader = Callable[[Source], Tensor | list[Tensor]]


@dataclass(frozen=True)
class Operator:
    read: Reader
    # What is refused, for the operator table in the docs.
    limits: str


OPERATORS: dict[str, Operator] = {}


def reads(*op_types: str, limits: str = "") -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        OPERATORS.update(dict.fromkeys(op_types, Operator(reader, limits)))
        return reader

    return register
