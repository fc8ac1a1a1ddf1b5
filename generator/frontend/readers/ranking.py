"""ArgMax, ArgMin and TopK."""

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import flag, one_integer, reshape
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import INT64, Tensor
from edgeinfer.generator.symbolic import described, least


@reads("ArgMax", "ArgMin")
def read_arg_best(source: Source) -> Tensor:
    x = source.input(0)
    axis = source.axis(source.attribute("axis", 0), len(x.shape))
    if x.shape[axis] == 0:
        raise Refusal(f"expected values along axis {axis}, got none")
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    largest, last = source.op_type == "ArgMax", flag(source, "select_last_index")
    shape = (*before, 1, *after)
    y = source.emit(ops.ArgBest(axis, largest, last), [x], shape, INT64)
    return y if flag(source, "keepdims", True) else reshape(source, y, before + after)


@reads("TopK", limits="Constant K.")
def read_top_k(source: Source) -> list[Tensor]:
    x = source.input(0)
    axis = source.axis(source.attribute("axis", -1), len(x.shape))
    if source.opset < 10:
        k = source.attribute("k")
    elif source.input(1).formulas is not None:
        (k,) = source.sizes(1, "K")
    else:
        k = one_integer(source, 1, "K")
    if least(k) < 0 or least(x.shape[axis] - k) < 0:
        raise Refusal(f"expected K from 0 to {described(x.shape[axis])}, got {described(k)}")
    flag(source, "sorted", True)  # Where any order will do, so does the sorted one.
    shape = (*x.shape[:axis], k, *x.shape[axis + 1 :])
    results = [(shape, x.dtype), (shape, INT64)]
    return source.emit_many(ops.TopK(axis, flag(source, "largest", True)), [x], results)
