"""The graph: typed tensors and nodes, independent of the model's format and of any target."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Generic, TypeGuard

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeVar

from edgeinfer.core.manifest import TensorInfo
from edgeinfer.generator.symbolic import Symbol, at_most, greatest, least, varies

# A length may be a `symbolic.Size`.
Shape = tuple[int, ...]
Array = NDArray[Any]
DType = np.dtype[Any]

FLOAT: DType = np.dtype(np.float32)
HALF: DType = np.dtype(np.float16)
DOUBLE: DType = np.dtype(np.float64)
BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
BYTES: tuple[DType, ...] = (np.dtype(np.uint8), np.dtype(np.int8))


@dataclass(frozen=True)
class Quantised:
    """The integers behind a float constant, which is (values - zero_point) * scale.

    All three have the constant's shape, the last two usually by broadcasting.
    """

    values: Array
    scale: Array
    zero_point: Array

    def rearranged(self, move: Callable[[Array], Array]) -> Quantised:
        return Quantised(move(self.values), move(self.scale), move(self.zero_point))

    @property
    def is_by_row(self) -> bool:
        """Whether the scale and the zero point change along the first axis at most."""
        first = (slice(None), *[slice(1)] * (self.values.ndim - 1))
        return all(
            not any(each.strides[1:]) or np.all(each == each[first])
            for each in (self.scale, self.zero_point)
        )

    def by_row(self) -> Quantised:
        """The first element of each row."""
        return self.rearranged(lambda array: np.moveaxis(array, 0, -1)[(0,) * (array.ndim - 1)])


@dataclass(eq=False)
class Tensor:
    """Axes are in the model's order; the planner chooses their order in memory."""

    name: str
    shape: Shape
    dtype: DType = FLOAT
    value: Array | None = field(default=None, repr=False)
    quantised: Quantised | None = field(default=None, repr=False)
    # Whether the user's model has a tensor of this name. Then it holds exactly the same values.
    in_model: bool = False
    # For bytes: they have the other sign than the model's, and their top bit is flipped.
    flipped: bool = False
    # The model's order of these axes, where that is another: TFLite's images are NHWC.
    model_axes: tuple[int, ...] | None = None
    # The reference may round it otherwise, so parity must see it before a table enlarges that.
    ends_table: bool = False
    # Each element as a formula of the sizes, for a tensor that is computed from shapes alone.
    formulas: Array | None = field(default=None, repr=False)
    # For a constant: both branches of an If read it, so folding into it would store it twice.
    shared: bool = field(default=False, repr=False)

    @staticmethod
    def constant(name: str, value: Array) -> Tensor:
        return Tensor(name, tuple(value.shape), value.dtype, value)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """At its largest."""
        return greatest(self.size) * self.dtype.itemsize

    @property
    def varies(self) -> bool:
        return varies(*self.shape)

    @property
    def info(self) -> TensorInfo:
        """As the model, and so a dump, has it."""
        dtype = BYTES[self.dtype == BYTES[0]] if self.flipped else self.dtype
        shape = tuple(self.shape[axis] for axis in self.model_axes or range(len(self.shape)))
        info = TensorInfo(name=self.name, shape=at_most(shape), dtype=dtype.name)
        if self.varies:
            info.least_shape, info.sizes = tuple(map(least, shape)), tuple(map(str, shape))
        return info

    @property
    def data(self) -> Array:
        """The value of a tensor that is known to be constant."""
        assert self.value is not None, f"{self.name} is not constant"
        return self.value


@dataclass(frozen=True)
class Origin:
    """A node of the user's model that a graph node stands for."""

    name: str
    op_type: str
    # The function calls, branches and loops that it lies inside, each followed by "/".
    callers: str = ""

    def is_covered_by(self, name: str) -> bool:
        """Whether the node that a user calls `name` is this one, or has it inside."""
        is_inside = bool(self.callers) and name_matches(f"{name}/*", self.callers)
        return is_inside or name_matches(name, self.name)


def name_matches(pattern: str, name: str) -> bool:
    """Only * is special, since exporters put brackets and question marks in names."""
    if "*" not in pattern:
        return pattern == name
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))


class MalformedGraph(Exception):
    """A fault of the compiler's own, never of the model."""


class Operation:
    """What a node computes. Each kind is an immutable subclass in `generator/ops`."""

    # How many inputs it needs, and how many it can take.
    arity: tuple[int, float] = (1, 1)
    # The graphs inside it.
    branches: tuple[Graph, ...] = ()
    # A size that it takes from its data. Later nodes may need that and none of its results.
    finds: Symbol | None = None

    def check(self, node: Node) -> None:
        """Raise MalformedGraph unless the node's shapes and element types suit the operation."""
        raise NotImplementedError

    def fold(self, node: Node) -> Array:
        """The result for constant inputs. Without this, the front end uses ONNX Runtime."""
        raise NotImplementedError

    @property
    def can_fold(self) -> bool:
        return type(self).fold is not Operation.fold


_Op = TypeVar("_Op", bound=Operation, default=Operation, covariant=True)


@dataclass(eq=False)
class Node(Generic[_Op]):
    """An operation on tensors. None is an omitted input."""

    op: _Op
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    origins: tuple[Origin, ...]

    @property
    def name(self) -> str:
        return self.origins[0].name

    @property
    def output(self) -> Tensor:
        (only,) = self.outputs
        return only

    @property
    def operands(self) -> list[Tensor]:
        """The inputs that are not omitted."""
        return [tensor for tensor in self.inputs if tensor is not None]

    def input(self, index: int) -> Tensor:
        tensor = self.inputs[index]
        assert tensor is not None, f"{self.name} has no input {index}"
        return tensor

    def optional(self, index: int) -> Tensor | None:
        return self.inputs[index] if index < len(self.inputs) else None


def is_a(node: Node | None, *kinds: type[_Op]) -> TypeGuard[Node[_Op]]:
    return node is not None and isinstance(node.op, kinds)


@dataclass(eq=False)
class Graph:
    """Nodes are kept in an order in which they can run."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    nodes: list[Node]
    # For the user, from a reader, a pass or the planner. A build shows each once.
    warnings: list[str] = field(default_factory=list)
    # The kind of byte that the target multiplies as it lies, if any.
    operand_type: DType | None = None
    # By input, the output that the context keeps as its next value. Both are in the lists above.
    state: dict[Tensor, Tensor] = field(default_factory=dict)


def graphs_in(graph: Graph) -> Iterator[Graph]:
    """Itself, and the branches in it at any depth."""
    yield graph
    for branch in [branch for node in graph.nodes for branch in node.op.branches]:
        yield from graphs_in(branch)


def all_nodes(graph: Graph) -> Iterator[Node]:
    return (node for each in graphs_in(graph) for node in each.nodes)


class Links:
    """Who writes and who reads each tensor, at the time that this was made."""

    def __init__(self, graph: Graph) -> None:
        self.outputs = set(graph.outputs)
        self.writer = {tensor: node for node in graph.nodes for tensor in node.outputs}
        self.readers: defaultdict[Tensor, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for tensor in node.operands:
                self.readers[tensor].append(node)

    def sole_reader(self, tensor: Tensor) -> Node | None:
        """The one node that needs `tensor`, so that fusing the two loses nothing."""
        readers = self.readers[tensor]
        return readers[0] if len(readers) == 1 and tensor not in self.outputs else None


def format_shape(shape: Shape) -> str:
    return "x".join(f"({n})" if varies(n) else str(n) for n in shape) or "scalar"


def drop_dead_nodes(graph: Graph) -> None:
    needed: set[Tensor | None] = set(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if node.op.finds or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    graph.nodes = kept[::-1]
