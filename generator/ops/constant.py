"""Operations that make a constant. The front end folds each, so no planner meets one."""

from dataclasses import dataclass

import numpy as np

from edgeinfer.generator.graph import Array, Node, Operation


@dataclass(frozen=True)
class Range(Operation):
    """The inputs are the start and the step."""

    arity = 2, 2

    def fold(self, node: Node) -> Array:
        # A running sum in the element type, as the specification spells it.
        values = np.full(node.output.shape, node.input(1).data.reshape(()))
        values[0] = node.input(0).data.reshape(())
        return np.cumsum(values, dtype=values.dtype, out=values)


@dataclass(frozen=True)
class Eye(Operation):
    """The input is the number of the diagonal that holds ones."""

    def fold(self, node: Node) -> Array:
        rows, columns = node.output.shape
        return np.eye(rows, columns, int(node.input(0).data), node.output.dtype)
