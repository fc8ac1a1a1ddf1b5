"""Convolutions and dense layers with constant weights, at any precision, with their epilogues."""

from dataclasses import dataclass
from typing import NamedTuple, TypeGuard

import numpy as np

from edgeinfer.generator.graph import (
    BYTES,
    FLOAT,
    INT32,
    Array,
    Node,
    Operation,
    Shape,
    Tensor,
    is_a,
)
from edgeinfer.generator.ops.activation import Activation
from edgeinfer.generator.ops.quantisation import Encoding, IntegerAdd, IntegerTable
from edgeinfer.generator.ops.rules import expect, expect_result
from edgeinfer.generator.ops.window import ImageOperation, Window

# Sums of more terms than these might not fit in 32 bits.
_MOST_TERMS = 2**31 // (255 * 255)


@dataclass(frozen=True)
class Encodings:
    """What an int8 layer's values mean. With no `result`, it writes floats."""

    input: Encoding
    result: Encoding | None


@dataclass(frozen=True)
class Follower:
    """What an int8 layer does to its own bytes. The right side of an addition is its residual."""

    op: IntegerTable | IntegerAdd
    # What it replaces, which is never stored.
    input: Tensor


class LinearInputs(NamedTuple):
    """A Conv or Dense node's inputs, in order. Weights have their output channels first."""

    input: Tensor
    weights: Tensor
    bias: Tensor | None = None
    residual: Tensor | None = None
    # The input and the weights of a 1x1 convolution whose result is added.
    shortcut: Tensor | None = None
    shortcut_weights: Tensor | None = None
    # A dynamic layer multiplies bytes less this zero point by the integers behind its weights. With
    # a scale too it writes floats, and otherwise its int32 sums.
    input_zero: Tensor | None = None
    input_scale: Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class Linear(Operation):
    """activation(input * weights + bias + residual), rounded last if the result is 8-bit."""

    activation: Activation | None = None
    # Whether the residual is added after the activation and not before it.
    residual_last: bool = False
    # Set for an int8 layer, whose integer weights are those in `weights.quantised`.
    encodings: Encodings | None = None
    # After the rounding: at most a table, and then an addition.
    followers: tuple[Follower, ...] = ()
    # No Winograd transform of floats.
    plain: bool = False
    # That too, and float32 at any precision, with nothing folded into its weights.
    exact: bool = False
    # No sum can overflow halves. That follows from the weights, so it must not steer a plan.
    bounded: bool = False

    arity = 2, len(LinearInputs._fields)

    def _check(self, node: Node, shape: Shape) -> None:
        x, weights, bias, residual, *_ = inputs_of(node)
        expect(weights.value is not None, "constant weights")
        if bias:
            expect(bias.value is not None, "a constant bias")
            expect(bias.shape == weights.shape[:1], "a bias for each output channel")
        expect(not residual or residual.shape == shape, "a residual of the result's shape")
        source = result = FLOAT
        if self.encodings:
            expect(weights.quantised is not None, "quantised weights")
            source = self.encodings.input.dtype
            result = self.encodings.result.dtype if self.encodings.result else FLOAT
        if zero := inputs_of(node).input_zero:
            scale = inputs_of(node).input_scale
            expect(weights.quantised is not None, "quantised weights")
            expect(zero.dtype in BYTES and zero.size == 1, "one byte as the zero point")
            expect(not scale or (scale.dtype, scale.size) == (FLOAT, 1), "one float32 scale")
            expect(bool(scale) or not (bias or residual or self.activation), "bare sums")
            source, result = zero.dtype, FLOAT if scale else INT32
        if self.followers:
            expect(self.followers[0].input.dtype == result != FLOAT, "bytes for its followers")
            results = [*(follower.input for follower in self.followers[1:]), node.output]
            for follower, each in zip(self.followers, results, strict=True):
                inputs = [follower.input, residual][: follower.op.arity[0]]
                expect(all(inputs), "a residual to add")
                follower.op.check(Node(follower.op, inputs, [each], node.origins))
            result = node.output.dtype
        expect(x.dtype == source, f"an input of {source}")
        expect_result(node, shape, result)


@dataclass(frozen=True)
class Conv(Linear, ImageOperation):
    window: Window
    groups: int = 1
    shortcut_stride: int = 1

    def check(self, node: Node) -> None:
        x, weights, _, _, shortcut, shortcut_weights, *_ = inputs_of(node)
        expect(len(x.shape) == len(weights.shape) == 4, "an input and weights with four axes")
        outputs, inputs = weights.shape[:2]
        expect(weights.shape[2:] == self.window.kernel, "weights of the window's size")
        expect(x.shape[1] == inputs * self.groups, "weights for the input's channels")
        expect(outputs % self.groups == 0, "groups of equal size")
        wanted = shortcut and (outputs, shortcut.shape[1], 1, 1)
        expect(wanted == (shortcut_weights and shortcut_weights.shape), "a 1x1 shortcut")
        self._check(node, self.window.result_shape(node, outputs))


@dataclass(frozen=True)
class Dense(Linear):
    """Along the input's last axis."""

    def check(self, node: Node) -> None:
        x, weights, _, _, shortcut, *_ = inputs_of(node)
        expect(len(x.shape) > 0 and weights.shape[1:] == x.shape[-1:], "a weight for each column")
        expect(shortcut is None, "no shortcut")
        self._check(node, (*x.shape[:-1], weights.shape[0]))


def inputs_of(node: Node) -> LinearInputs:
    return LinearInputs(node.input(0), node.input(1), *node.inputs[2:])


def bias_of(node: Node) -> Array:
    _, weights, bias, *_ = inputs_of(node)
    return bias.data if bias else np.zeros(weights.shape[0], np.float32)


def groups_of(node: Node) -> int:
    return node.op.groups if isinstance(node.op, Conv) else 1


def is_depthwise(node: Node) -> bool:
    """Whether each channel has a filter of its own. That kernel adds a residual only last."""
    return is_a(node, Conv) and node.op.groups == node.input(0).shape[1] == node.output.shape[1]


def is_dynamic(node: Node | None) -> bool:
    """Whether it is an integer layer that is given its input's zero point when it runs."""
    return is_a(node, Linear) and inputs_of(node).input_zero is not None


def is_plain(node: Node | None) -> TypeGuard[Node[Linear]]:
    """Whether the node is a float layer that is still a linear function of its first input."""
    if not is_a(node, Linear) or node.op.activation or node.op.encodings:
        return False
    inputs = inputs_of(node)
    return not (inputs.residual or inputs.shortcut or inputs.input_zero)


def weights_obstacle(node: Node) -> str | None:
    """Why a layer's weights cannot stay bytes, with a scale and a zero point for each channel."""
    weights = inputs_of(node).weights.quantised
    if weights is None or weights.values.dtype not in BYTES:
        return "its weights are not 8-bit, or are quantised in blocks"
    if not weights.is_by_row:
        return "its weights' scales are not by output channel"
    return "its sums might not fit in 32 bits" if weights.values[0].size > _MOST_TERMS else None
