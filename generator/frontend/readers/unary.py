"""Mathematical functions of one operand."""

from edgeinfer.generator.frontend.readers.operands import apply, function_named
from edgeinfer.generator.frontend.readers.source import Source, reads
from edgeinfer.generator.graph import Tensor


@reads("Exp", "Log", "Sqrt", "Floor", "Ceil", "Round", "Erf", "Reciprocal", "Abs", "Neg", "Sign")
@reads("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh")
def read_unary(source: Source) -> Tensor:
    return apply(source, function_named(source.op_type), source.input(0))
