"""Each kind of graph node registers its lowering here: how it becomes calls."""

from collections.abc import Callable

from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder

Lowering = Callable[[Builder, Node], None]
LOWERINGS: dict[str, Lowering] = {}


def lowers(*ops: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(ops, lowering))
        return lowering

    return register
