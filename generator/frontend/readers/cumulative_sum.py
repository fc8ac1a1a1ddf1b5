"""CumSum and CumProd."""

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import flag, one_integer
from edgeinfer.generator.frontend.readers.source import Source, reads
from edgeinfer.generator.graph import Tensor


@reads("CumSum", "CumProd", limits="Constant axis.")
def read_cumulative_sum(source: Source) -> Tensor:
    x = source.input(0)
    axis = source.axis(one_integer(source, 1, "axis"), len(x.shape))
    exclusive, reverse = flag(source, "exclusive"), flag(source, "reverse")
    multiplies = source.op_type == "CumProd"
    return source.emit(ops.CumSum(axis, exclusive, reverse, multiplies), [x], x.shape)
