"""BatchNormalization: a multiplication and an addition, which later passes fold or fuse."""

import numpy as np

from edgeinfer.generator.frontend.readers.operands import (
    apply,
    derived,
    flag,
    float_input,
    over_deviation,
    require_finite,
    reshape,
    shaped_input,
)
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.ops import Function


@reads("BatchNormalization", limits="Float32; inference mode.")
def read_batch_norm(source: Source) -> Tensor:
    x = float_input(source, 0, 1)
    if flag(source, "training_mode") or any(source.output_names[1:]):
        raise Refusal("expected inference mode, got training mode; export after model.eval()")
    source.attribute("momentum", None)  # It only steers training.
    epsilon = source.attribute("epsilon", 1e-5)
    listed = (x.shape[1:2] if flag(source, "spatial", True) else x.shape[1:]) or (1,)
    shape = listed + (1,) * (len(x.shape) - 1 - len(listed))
    scale, bias, mean, variance = parameters = [
        reshape(source, shaped_input(source, index, role, listed), shape)
        for index, role in enumerate(("scale", "bias", "mean", "variance"), start=1)
    ]
    require_finite(*parameters)
    if variance.value is not None and not np.all(variance.value.astype(np.float64) + epsilon > 0):
        raise Refusal(
            f"expected variance + epsilon above 0, got {variance.value.min()} in {variance.name!r}"
        )
    if all(parameter.value is not None for parameter in parameters):
        gain = scale.data / np.sqrt(variance.data.astype(np.float64) + epsilon)
        factor = derived(source, "factor", gain)
        bias = derived(source, "shift", bias.data - mean.data * gain)
    else:
        factor = over_deviation(source, scale, variance, epsilon)
        x = apply(source, Function.SUB, x, mean)
    return apply(source, Function.ADD, apply(source, Function.MUL, x, factor), bias)
