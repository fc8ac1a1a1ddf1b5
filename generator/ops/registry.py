"""Operators register here: how an ONNX node is read, and how a graph node becomes calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from edgeinfer.generator.graph import Array, Node, Tensor
from edgeinfer.generator.ops.source import Source

if TYPE_CHECKING:
    from edgeinfer.generator.plan.builder import Builder

# Returns the tensors that stand for the node's outputs, in order.
Reader = Callable[[Source], Tensor | list[Tensor]]
Lowering = Callable[["Builder", Node], None]
# The value of a node's one output, when all its inputs are constant.
Folding = Callable[[Node], Array]


@dataclass(frozen=True)
class Operator:
    read: Reader
    # What is refused, for the operator table in the docs.
    limits: str


OPERATORS: dict[str, Operator] = {}
LOWERINGS: dict[str, Lowering] = {}
FOLDINGS: dict[str, Folding] = {}


def reads(*op_types: str, limits: str = "") -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        OPERATORS.update(dict.fromkeys(op_types, Operator(reader, limits)))
        return reader

    return register


def lowers(*ops: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(ops, lowering))
        return lowering

    return register


def folds(*ops: str) -> Callable[[Folding], Folding]:
    """Optional: a constant node with no folding is evaluated by ONNX Runtime, which is slower."""

    def register(folding: Folding) -> Folding:
        FOLDINGS.update(dict.fromkeys(ops, folding))
        return folding

    return register
