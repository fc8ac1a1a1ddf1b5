"""Each activation in NumPy, for constants and for the tables of 8-bit layers."""

import math
from collections.abc import Callable

import numpy as np

from edgeinfer.generator.attributes import Activation
from edgeinfer.generator.graph import Array, Node
from edgeinfer.generator.ops.registry import folds

_erf = np.vectorize(math.erf, [np.float64])


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(x, 0))


# By kind, as functions of x, alpha and beta. These are rounded to float32 once, at the end.
_FUNCTIONS: dict[str, Callable[[Array, float, float], Array]] = {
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


@folds("Activation")
def fold_activation(node: Node) -> Array:
    activation: Activation = node.attributes["activation"]
    alpha, beta = (float(np.float32(value)) for value in (activation.alpha, activation.beta))
    x = node.input(0).data
    # A clip is exact as it is, and may be asked of a large constant.
    return _FUNCTIONS[activation.kind](
        x if activation.kind == "clip" else x.astype(float), alpha, beta
    )
