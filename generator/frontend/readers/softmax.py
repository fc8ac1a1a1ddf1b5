"""Softmax and LogSoftmax."""

import math

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import float_input, reshape
from edgeinfer.generator.frontend.readers.source import Source, reads
from edgeinfer.generator.graph import Tensor


@reads("Softmax", "LogSoftmax", limits="Float32.")
def read_softmax(source: Source) -> Tensor:
    x = float_input(source, 0, 1)
    flattens = source.opset < 13
    axis = source.axis(source.attribute("axis", 1 if flattens else -1), len(x.shape))
    shape = x.shape
    if flattens and math.prod(shape[axis + 1 :]) != 1:
        shape = (*shape[:axis], math.prod(shape[axis:]))
    log = source.op_type == "LogSoftmax"
    y = source.emit(ops.Softmax(axis, log), [reshape(source, x, shape)], shape)
    return reshape(source, y, x.shape)
