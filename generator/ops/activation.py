"""Activations: the functions of one float that a convolution or dense layer can apply itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgeinfer.generator.graph import Array, Node
from edgeinfer.generator.ops.elementwise import Elementwise
from edgeinfer.generator.ops.rules import expect_floats, expect_result

# The members of ActivationKind in activation.h.
ActivationKind = Literal[
    "none",
    "clip",
    "leaky_relu",
    "thresholded_relu",
    "shrink",
    "sigmoid",
    "tanh",
    "silu",
    "swish",
    "hard_sigmoid",
    "hard_swish",
    "gelu",
    "gelu_tanh",
    "elu",
    "selu",
    "celu",
    "softplus",
    "softsign",
    "mish",
]
_WITH_ALPHA = ("celu", "elu", "leaky_relu", "swish", "thresholded_relu")
_WITH_ALPHA_AND_BETA = ("clip", "hard_sigmoid", "selu", "shrink")

_erf = np.vectorize(math.erf, [np.float64])


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(x, 0))


# By kind, as functions of x, alpha and beta. These are rounded to float32 once, at the end.
_FUNCTIONS: dict[ActivationKind, Callable[[Array, float, float], Array]] = {
    "clip": lambda x, a, b: np.minimum(np.maximum(x, a), b),
    "leaky_relu": lambda x, a, _: np.where(x < 0, a * x, x),
    "thresholded_relu": lambda x, a, _: np.where(x > a, x, 0),
    "shrink": lambda x, a, b: np.where(x < -a, x + b, np.where(x > a, x - b, 0)),
    "sigmoid": lambda x, *_: _sigmoid(x),
    "tanh": lambda x, *_: np.tanh(x),
    "silu": lambda x, *_: x * _sigmoid(x),
    "swish": lambda x, a, _: x * _sigmoid(a * x),
    "hard_sigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "hard_swish": lambda x, *_: x * np.clip(x / 6 + 0.5, 0, 1),
    "gelu": lambda x, *_: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x, *_: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "elu": lambda x, a, _: np.where(x < 0, a * np.expm1(x), x),
    "selu": lambda x, a, b: b * np.where(x < 0, a * np.expm1(x), x),
    "celu": lambda x, a, _: np.where(x < 0, a * np.expm1(x / a), x),
    "softplus": lambda x, *_: _softplus(x),
    "softsign": lambda x, *_: x / (1 + np.abs(x)),
    "mish": lambda x, *_: x * np.tanh(_softplus(x)),
}


@dataclass(frozen=True)
class Activation(Elementwise):
    kind: ActivationKind
    alpha: float = 0.0
    beta: float = 0.0
    # Whether alpha and beta came from tensors, which training may move. They then go to
    # weights.bin, and must not steer a plan.
    is_learned: bool = False

    @property
    def parameters(self) -> tuple[float, ...]:
        """Those of alpha and beta that this kind has."""
        count = 2 if self.kind in _WITH_ALPHA_AND_BETA else int(self.kind in _WITH_ALPHA)
        return (self.alpha, self.beta)[:count]

    @staticmethod
    def clip(low: float = -math.inf, high: float = math.inf) -> "Activation":
        return Activation("clip", low, high)

    def check(self, node: Node) -> None:
        expect_floats(node)
        expect_result(node, node.input(0).shape)

    def fold(self, node: Node) -> Array:
        alpha, beta = (float(np.float32(value)) for value in (self.alpha, self.beta))
        x = node.input(0).data
        # A clip is exact as it is, and may be asked of a large constant.
        return _FUNCTIONS[self.kind](x if self.kind == "clip" else x.astype(float), alpha, beta)


RELU = Activation.clip(0.0)
