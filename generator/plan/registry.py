"""Each kind of operation registers its lowering here: how a node of it becomes calls."""

from collections.abc import Callable
from typing import Any, TypeVar

from edgeinfer.generator.graph import Node, Operation
from edgeinfer.generator.plan.builder import Builder

_Op = TypeVar("_Op", bound=Operation)
Lowering = Callable[[Builder, Node[_Op]], None]

_LOWERINGS: dict[type, Lowering[Any]] = {}


def lowers(*kinds: type[_Op]) -> Callable[[Lowering[_Op]], Lowering[_Op]]:
    """The lowering serves the subclasses of `kinds` too."""

    def register(lowering: Lowering[_Op]) -> Lowering[_Op]:
        _LOWERINGS.update(dict.fromkeys(kinds, lowering))
        return lowering

    return register


def lower_node(builder: Builder, node: Node) -> None:
    for kind in type(node.op).__mro__:
        if kind in _LOWERINGS:
            return _LOWERINGS[kind](builder, node)
    raise NotImplementedError(f"{type(node.op).__name__} has no lowering")
