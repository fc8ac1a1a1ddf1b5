"""Operations that compute each element on its own, from operands that broadcast."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from edgeinfer.generator.graph import BOOL, FLOAT, HALF, Array, DType, Node, Operation, Tensor
from edgeinfer.generator.ops.rules import expect, expect_broadcast, expect_result


class Elementwise(Operation):
    def is_vectorised(self, node: Node) -> bool:
        """Whether it computes on floats and truth values, which vectors hold, or on integers."""
        return all(tensor.dtype in (FLOAT, HALF, BOOL) for tensor in (*node.operands, node.output))


def _divide(a: Array, b: Array) -> Array:
    result: Array = (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b
    return result


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f" or exponent.dtype.kind == "f":
        return np.asarray(np.power(base, exponent))
    # A reciprocal is truncated, as the kernel's is, and that of zero saturates.
    odd = (exponent % 2).astype(base.dtype)
    reciprocal = np.select([base == 0, abs(base) == 1], [np.iinfo(base.dtype).max, base**odd])
    return np.where(exponent < 0, reciprocal, base ** np.maximum(exponent, 0))


def _prelu(x: Array, slope: Array) -> Array:
    return np.where(x < 0, x * slope, x)


class Function(Elementwise, Enum):
    """Those with no parameters: each one's NumPy function, operand count and result type."""

    ADD = np.add, 2
    SUB = np.subtract, 2
    MUL = np.multiply, 2
    DIV = _divide, 2
    MAX = np.maximum, 2
    MIN = np.minimum, 2
    MOD = np.mod, 2
    FMOD = np.fmod, 2
    POW = _power, 2
    PRELU = _prelu, 2

    EQUAL = np.equal, 2, BOOL
    LESS = np.less, 2, BOOL
    GREATER = np.greater, 2, BOOL
    LESS_OR_EQUAL = np.less_equal, 2, BOOL
    GREATER_OR_EQUAL = np.greater_equal, 2, BOOL
    AND = np.logical_and, 2, BOOL
    OR = np.logical_or, 2, BOOL
    XOR = np.logical_xor, 2, BOOL
    NOT = np.logical_not, 1, BOOL
    IS_NAN = np.isnan, 1, BOOL
    WHERE = np.where, 3

    BITWISE_AND = np.bitwise_and, 2
    BITWISE_OR = np.bitwise_or, 2
    BITWISE_XOR = np.bitwise_xor, 2
    BITWISE_NOT = np.invert, 1
    SHIFT_LEFT = np.left_shift, 2
    SHIFT_RIGHT = np.right_shift, 2

    EXP = np.exp, 1
    LOG = np.log, 1
    SQRT = np.sqrt, 1
    FLOOR = np.floor, 1
    CEIL = np.ceil, 1
    ROUND = np.rint, 1
    SIN = np.sin, 1
    COS = np.cos, 1
    TAN = np.tan, 1
    ASIN = np.arcsin, 1
    ACOS = np.arccos, 1
    ATAN = np.arctan, 1
    SINH = np.sinh, 1
    COSH = np.cosh, 1
    ASINH = np.arcsinh, 1
    ACOSH = np.arccosh, 1
    ATANH = np.arctanh, 1
    ERF = None, 1
    RECIPROCAL = np.reciprocal, 1
    ABS = np.abs, 1
    NEG = np.negative, 1
    SIGN = np.sign, 1

    def __init__(
        self, evaluate: Callable[..., Any] | None, operands: int, result: DType | None = None
    ) -> None:
        self._evaluate, self._result = evaluate, result
        self.arity = operands, operands

    def result_type(self, operands: list[Tensor]) -> DType:
        like = operands[1 if self is Function.WHERE else 0]
        return like.dtype if self._result is None else self._result

    def check(self, node: Node) -> None:
        alike = node.operands
        if self is Function.WHERE:
            expect(alike.pop(0).dtype == BOOL, "truth values as the condition")
        if self is not Function.POW:
            expect(len({tensor.dtype for tensor in alike}) == 1, "operands of one element type")
        shape = expect_broadcast(*(tensor.shape for tensor in node.operands))
        expect_result(node, shape, self.result_type(node.operands))

    @property
    def can_fold(self) -> bool:
        return self._evaluate is not None

    def fold(self, node: Node) -> Array:
        assert self._evaluate is not None
        return np.asarray(self._evaluate(*(tensor.data for tensor in node.operands)))


ARITHMETIC = (Function.ADD, Function.SUB, Function.MUL, Function.DIV)


@dataclass(frozen=True)
class Cast(Elementwise):
    """To the element type of the node's result."""

    def is_vectorised(self, node: Node) -> bool:
        # Integers are converted as they are loaded.
        return node.output.dtype == FLOAT or super().is_vectorised(node)

    def check(self, node: Node) -> None:
        expect_result(node, node.input(0).shape, node.outputs[0].dtype)

    def fold(self, node: Node) -> Array:
        return node.input(0).data.astype(node.output.dtype)


@dataclass(frozen=True)
class Step:
    op: Elementwise
    # Positions in a list of the node's inputs and then the earlier steps' results.
    operands: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True)
class FusedElementwise(Operation):
    """Steps in one pass over memory. Each has the result's shape, and the last is the result."""

    steps: tuple[Step, ...]

    arity = 1, float("inf")

    def expanded(self, node: Node) -> list[Node[Elementwise]]:
        """A node for each step."""
        values, nodes = node.operands, []
        for step in self.steps:
            result = Tensor(node.outputs[0].name, node.outputs[0].shape, step.dtype)
            nodes.append(Node(step.op, [values[i] for i in step.operands], [result], node.origins))
            values.append(result)
        return nodes

    def check(self, node: Node) -> None:
        for known, step in enumerate(self.steps, len(node.operands)):
            expect(len(step.operands) == step.op.arity[0], "each step to have all its operands")
            expect(max(step.operands) < known, "each step to read inputs and earlier steps")
        for each in self.expanded(node):
            each.op.check(each)
        expect_result(node, node.outputs[0].shape, self.steps[-1].dtype)
