"""Operators register here: how an ONNX node is read, and how a graph node becomes calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from edgeinfer.generator.graph import Node, Tensor
from edgeinfer.generator.ops.source import Source

if TYPE_CHECKING:
    from edgeinfer.generator.plan.builder import Builder

# Returns the tensors that stand for the node's outputs, in order.
Reader = Callable[[Source], Tensor | list[Tensor]]
Lowering = Callable[["Builder", Node], None]


@dataclass(frozen=True)
class Operator:
    read: Reader
    # What is refused, for the operator table in the docs.
    limits: str


OPERATORS: dict[str, Operator] = {}
LOWERINGS: dict[str, Lowering] = {}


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
