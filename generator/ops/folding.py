"""What each operation gives for constants, in NumPy."""

import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

from edgeinfer.generator.attributes import Activation
from edgeinfer.generator.graph import BYTES, FLOAT, Array, DType, Node, Quantised, Shape, Tensor

# The value of a node's one output, when all its inputs are constant.
Folding = Callable[[Node], Array]
FOLDINGS: dict[str, Folding] = {}


def folds(*ops: str) -> Callable[[Folding], Folding]:
    """Optional: a constant node with no folding is evaluated by ONNX Runtime, which is slower."""

    def register(folding: Folding) -> Folding:
        FOLDINGS.update(dict.fromkeys(ops, folding))
        return folding

    return register


def operands(node: Node) -> list[Tensor]:
    return [tensor for tensor in node.inputs if tensor is not None]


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


@folds("Cast")
def fold_cast(node: Node) -> Array:
    return node.input(0).data.astype(node.output.dtype)


@folds("Concat")
def fold_concat(node: Node) -> Array:
    return np.concatenate([part.data for part in operands(node)], node.attributes["axis"])


@folds("Range")
def fold_range(node: Node) -> Array:
    # A running sum in the element type, as the specification spells it.
    values = np.full(node.output.shape, node.input(1).data.reshape(()))
    values[0] = node.input(0).data.reshape(())
    return np.cumsum(values, dtype=values.dtype, out=values)


@folds("Eye")
def fold_eye(node: Node) -> Array:
    rows, columns = node.output.shape
    return np.eye(rows, columns, int(node.input(0).data), node.output.dtype)


@folds("Expand")
def fold_expand(node: Node) -> Array:
    return np.broadcast_to(node.input(0).data, node.output.shape)


@folds("Gather")
def fold_gather(node: Node) -> Array:
    return np.asarray(np.take(node.input(0).data, node.input(1).data, node.attributes["axis"]))


def spans_line(tensor: Tensor, shape: Shape, axes: tuple[int, ...]) -> bool:
    """Whether `tensor`, broadcast to `shape`, has a value for each place on `axes` and no more."""
    line = tuple(length if axis in axes else 1 for axis, length in enumerate(shape))
    return (1,) * (len(shape) - len(tensor.shape)) + tensor.shape == line


INT32: DType = np.dtype(np.int32)
NIBBLES = {np.dtype(ml_dtypes.uint4): BYTES[0], np.dtype(ml_dtypes.int4): BYTES[1]}


@folds("Quantize")
def fold_quantize(node: Node) -> Array:
    x, scale, zero_point = (tensor.data for tensor in operands(node))
    dtype = node.output.dtype
    wide = np.iinfo(NIBBLES.get(dtype, dtype))
    shift = 4 if dtype in NIBBLES else 0
    steps = np.rint(x / scale) + zero_point.astype(FLOAT)
    return np.asarray(np.fmin(np.fmax(steps, wide.min >> shift), wide.max >> shift), INT32)


@folds("Dequantize")
def fold_dequantize(node: Node) -> Array:
    x, scale, zero_point = (tensor.data for tensor in operands(node))
    return np.asarray((x.astype(FLOAT) - zero_point.astype(FLOAT)) * scale)


def integers_behind(node: Node) -> Quantised | None:
    """Of a constant Dequantize, if they are bytes or a bias that a kernel could compute with."""
    x, scale, zero_point = (tensor.data for tensor in operands(node))
    dtype = NIBBLES.get(x.dtype, x.dtype)
    if dtype not in (*BYTES, INT32) or sum(length > 1 for length in scale.shape) > 1:
        return None
    return Quantised(
        x.astype(dtype, copy=False),
        np.broadcast_to(scale, x.shape),
        np.broadcast_to(zero_point.astype(dtype), x.shape),
    )


@folds("Reshape")
def fold_reshape(node: Node) -> Array:
    return np.reshape(node.input(0).data, node.output.shape)


def sliced_axes(node: Node) -> list[tuple[int, int, int]]:
    starts, steps = node.attributes["starts"], node.attributes["steps"]
    return list(zip(starts, node.output.shape, steps, strict=True))


@folds("Slice")
def fold_slice(node: Node) -> Array:
    rest = node.input(0).data[
        tuple(slice(start, None, step) for start, _, step in sliced_axes(node))
    ]
    return rest[tuple(slice(length) for length in node.output.shape)]


@folds("Transpose")
def fold_transpose(node: Node) -> Array:
    return node.input(0).data.transpose(node.attributes["perm"])
