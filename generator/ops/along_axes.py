"""Reductions, rankings and normalisations: operations on each line along some axes."""

from dataclasses import dataclass
from typing import Literal

from edgeinfer.generator.graph import FLOAT, HALF, INT64, Node, Operation, Shape, Tensor
from edgeinfer.generator.ops.rules import (
    expect,
    expect_axes,
    expect_floats,
    expect_result,
    expect_results,
    with_lengths,
)
from edgeinfer.generator.symbolic import smaller

# The members of Reduction in reduction.h.
Reduction = Literal[
    "sum", "mean", "max", "min", "product", "sum_square", "l1", "l2", "log_sum", "log_sum_exp"
]


@dataclass(frozen=True)
class Reduce(Operation):
    """Each reduced axis stays, with length one."""

    kind: Reduction
    axes: tuple[int, ...]

    def check(self, node: Node) -> None:
        expect_axes(node, self.axes)
        x = node.input(0)
        result = FLOAT if x.dtype == HALF and self.kind == "mean" else x.dtype
        expect_result(node, with_lengths(x.shape, dict.fromkeys(self.axes, 1)), result)


@dataclass(frozen=True)
class CumSum(Operation):
    """Or the running product."""

    axis: int
    exclusive: bool
    reverse: bool
    multiplies: bool = False

    def check(self, node: Node) -> None:
        expect_axes(node, [self.axis])
        expect_result(node, node.input(0).shape)


@dataclass(frozen=True)
class ArgBest(Operation):
    """The index of the largest or smallest value; among equals, the first or the last."""

    axis: int
    largest: bool
    last: bool

    def check(self, node: Node) -> None:
        expect_axes(node, [self.axis])
        expect_result(node, with_lengths(node.input(0).shape, {self.axis: 1}), INT64)


@dataclass(frozen=True)
class TopK(Operation):
    """The results are the values and their indices; their length along the axis is K."""

    axis: int
    largest: bool

    def check(self, node: Node) -> None:
        expect_axes(node, [self.axis])
        x = node.input(0)
        k = dict(enumerate(node.outputs[0].shape)).get(self.axis, 0)
        shape = with_lengths(x.shape, {self.axis: smaller(k, x.shape[self.axis])})
        expect_results(node, [(shape, x.dtype), (shape, INT64)])


def _check_normalisation(node: Node, axes: tuple[int, ...]) -> None:
    expect_floats(node)
    expect_axes(node, axes)
    expect_result(node, node.input(0).shape)


@dataclass(frozen=True)
class Softmax(Operation):
    axis: int
    log: bool

    def check(self, node: Node) -> None:
        _check_normalisation(node, (self.axis,))


@dataclass(frozen=True)
class LayerNorm(Operation):
    """The scale and the bias are optional inputs."""

    axes: tuple[int, ...]
    epsilon: float

    arity = 1, 3

    def check(self, node: Node) -> None:
        _check_normalisation(node, self.axes)
        x, *affine = node.operands
        fits = all(spans_line(tensor, x.shape, self.axes) for tensor in affine)
        expect(fits, "a scale and a bias along the normalised axes")


@dataclass(frozen=True)
class GroupNorm(Operation):
    groups: int
    epsilon: float

    arity = 3, 3

    def check(self, node: Node) -> None:
        _check_normalisation(node, (1,))
        x, scale, bias = (tensor.shape for tensor in node.operands)
        expect(x[1] % self.groups == 0, "groups of equal size")
        expect(scale == bias == x[1:2], "a scale and a bias for each channel")


@dataclass(frozen=True)
class LRN(Operation):
    """x / (bias + gain * s) ** beta, where s sums the squares of the neighbouring channels."""

    before: int
    after: int
    bias: float
    gain: float
    beta: float

    def check(self, node: Node) -> None:
        _check_normalisation(node, (1,))


def spans_line(tensor: Tensor, shape: Shape, axes: tuple[int, ...]) -> bool:
    """Whether `tensor`, broadcast to `shape`, has a value for each place on `axes` and no more."""
    line = tuple(length if axis in axes else 1 for axis, length in enumerate(shape))
    return (1,) * (len(shape) - len(tensor.shape)) + tensor.shape == line
