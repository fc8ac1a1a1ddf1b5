"""Mathematical functions of one operand."""

from edgeinfer.generator.frontend.readers.operands import apply
from edgeinfer.generator.frontend.readers.source import Source, reads
from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.ops.formula import OF_FLOATS


@reads(*OF_FLOATS, "Erf", "Reciprocal", "Abs", "Neg", "Sign")
def read_unary(source: Source) -> Tensor:
    return apply(source, source.op_type, source.input(0))
