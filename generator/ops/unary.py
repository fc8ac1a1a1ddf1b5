"""Mathematical functions of one operand."""

import numpy as np

from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.ops.formula import apply, define
from edgeinfer.generator.ops.registry import reads
from edgeinfer.generator.ops.source import Source

# Each has a C++ function of its name in lower case.
_OF_FLOATS = {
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

for _op, _fold in _OF_FLOATS.items():
    define(_op, _fold, f"{_op.lower()}({{0}})")
define("Erf", None, "erf({0})", "to_integer<{T}>(__builtin_erf(static_cast<double>({0})))")
define("Reciprocal", np.reciprocal, "1.0f / {0}")
define("Abs", np.abs, "abs({0})", "is_negative({0}) ? negate({0}) : {0}")
define("Neg", np.negative, "-{0}", "negate({0})")
define("Sign", np.sign, "sign({0})", "static_cast<{T}>(({0} > 0) - is_negative({0}))")


@reads(*_OF_FLOATS, "Erf", "Reciprocal", "Abs", "Neg", "Sign")
def read_unary(source: Source) -> Tensor:
    return apply(source, source.op_type, source.input(0))
