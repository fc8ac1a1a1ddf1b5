"""How an elementwise operation is computed: by NumPy on constants, and by C++ on data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgeinfer.generator.attributes import Activation
from edgeinfer.generator.graph import FLOAT, Array, DType, Node
from edgeinfer.generator.ops.folding import FOLDINGS, operands
from edgeinfer.generator.program import float_literal

BOOL: DType = np.dtype(np.bool_)

# A C++ expression in which {0}, {1}... are the operands and {T} is the result's type.
Template = str | Callable[[Node], str]


@dataclass(frozen=True)
class Formula:
    # On Vec and IntVec masks, for nodes of floats and truth values.
    vector: Template | None
    # On single elements, for nodes with integers.
    scalar: Template | None


FORMULAS: dict[str, Formula] = {}


def define(
    op: str,
    fold: Callable[..., Any] | None,
    vector: Template | None = None,
    scalar: Template | None = None,
) -> None:
    FORMULAS[op] = Formula(vector, scalar)
    if fold is not None:
        FOLDINGS[op] = lambda node: fold(*(tensor.data for tensor in operands(node)))


def is_vectorised(node: Node) -> bool:
    if node.op in ("Quantize", "Dequantize") or (node.op == "Cast" and node.output.dtype == FLOAT):
        return True  # Integers are converted as they are loaded and stored.
    return all(tensor.dtype in (FLOAT, BOOL) for tensor in (*operands(node), node.output))


_PARAMETER_COUNTS = dict.fromkeys(("clip", "hard_sigmoid", "selu", "shrink"), 2) | dict.fromkeys(
    ("celu", "elu", "leaky_relu", "swish", "thresholded_relu"), 1
)


def _call(node: Node) -> str:
    activation: Activation = node.attributes["activation"]
    parameters = (activation.alpha, activation.beta)[: _PARAMETER_COUNTS.get(activation.kind, 0)]
    return f"{activation.kind}({', '.join(['{0}', *map(float_literal, parameters)])})"


define("Activation", None, _call)


def _divide(a: Array, b: Array) -> Array:
    result: Array = (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b
    return result


define("Add", np.add, "{0} + {1}", "add({0}, {1})")
define("Sub", np.subtract, "{0} - {1}", "subtract({0}, {1})")
define("Mul", np.multiply, "{0} * {1}", "multiply_integers({0}, {1})")
define("Div", _divide, "{0} / {1}", "divide({0}, {1})")
define("Max", np.maximum, "maximum({0}, {1})", "is_less({0}, {1}) ? {1} : {0}")
define("Min", np.minimum, "minimum({0}, {1})", "is_less({0}, {1}) ? {0} : {1}")
define("Mod", np.mod, "floored_remainder({0}, {1})", "floored_remainder({0}, {1})")
define("Fmod", np.fmod, "truncated_remainder({0}, {1})", "truncated_remainder({0}, {1})")
define(
    "Pow",
    np.power,
    lambda node: "power({0}, {1}[0])" if node.input(1).size == 1 else "power({0}, {1})",
    "integer_power({0}, {1})",
)
define(
    "PRelu",
    lambda x, slope: np.where(x < 0, x * slope, x),
    "{0} < Vec{{}} ? {0} * {1} : {0}",
    "is_negative({0}) ? multiply_integers({0}, {1}) : {0}",
)


def _vector(node: Node) -> str:
    if node.output.dtype == BOOL:
        return "{0} != Vec{{}}"
    return "{0} ? splat(1.0f) : Vec{{}}" if node.input(0).dtype == BOOL else "{0}"


def _scalar(node: Node) -> str:
    return "to_integer<{T}>({0})" if node.input(0).dtype == FLOAT else "static_cast<{T}>({0})"


define("Cast", None, _vector, _scalar)

define("Equal", np.equal, "is_equal({0}, {1})", "is_equal({0}, {1})")
define("Less", np.less, "is_less({0}, {1})", "is_less({0}, {1})")
define("Greater", np.greater, "is_less({1}, {0})", "is_less({1}, {0})")
define("LessOrEqual", np.less_equal, "is_at_most({0}, {1})", "is_at_most({0}, {1})")
define("GreaterOrEqual", np.greater_equal, "is_at_most({1}, {0})", "is_at_most({1}, {0})")
define("And", np.logical_and, "{0} & {1}")
define("Or", np.logical_or, "{0} | {1}")
define("Xor", np.logical_xor, "{0} ^ {1}")
define("Not", np.logical_not, "~{0}")
define("IsNaN", np.isnan, "~is_equal({0}, {0})")
define("Where", np.where, "{0} ? {1} : {2}", "{0} ? {1} : {2}")
define("BitwiseAnd", np.bitwise_and, scalar="{0} & {1}")
define("BitwiseOr", np.bitwise_or, scalar="{0} | {1}")
define("BitwiseXor", np.bitwise_xor, scalar="{0} ^ {1}")
define("BitwiseNot", np.invert, scalar="static_cast<{T}>(~{0})")
define("ShiftLeft", np.left_shift, scalar="shift_left({0}, {1})")
define("ShiftRight", np.right_shift, scalar="shift_right({0}, {1})")

define("Quantize", None, "quantize<{T}>({0}, {1}, {2})")
define("Dequantize", None, "({0} - {2}) * {1}")

# Each has a C++ function of its name in lower case.
OF_FLOATS = {
    "Exp": np.exp,
    "Log": np.log,
    "Sqrt": np.sqrt,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
}

for _op, _fold in OF_FLOATS.items():
    define(_op, _fold, f"{_op.lower()}({{0}})")
define("Erf", None, "erf({0})", "to_integer<{T}>(__builtin_erf(static_cast<double>({0})))")
define("Reciprocal", np.reciprocal, "1.0f / {0}")
define("Abs", np.abs, "abs({0})", "is_negative({0}) ? negate({0}) : {0}")
define("Neg", np.negative, "-{0}", "negate({0})")
define("Sign", np.sign, "sign({0})", "static_cast<{T}>(({0} > 0) - is_negative({0}))")
