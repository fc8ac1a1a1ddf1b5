"""Activations, and Clip."""

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import apply
from edgeinfer.generator.frontend.readers.source import NeedsFloat, Refusal, Source, reads
from edgeinfer.generator.graph import FLOAT, Tensor, format_shape
from edgeinfer.generator.ops import RELU, Activation, ActivationKind, Function

# Each operator's kind, and the attributes that become alpha and beta, with their defaults.
_OPERATORS: dict[str, tuple[ActivationKind, dict[str, float]]] = {
    "Celu": ("celu", {"alpha": 1.0}),
    "Elu": ("elu", {"alpha": 1.0}),
    "HardSigmoid": ("hard_sigmoid", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ("hard_swish", {}),
    "LeakyRelu": ("leaky_relu", {"alpha": 0.01}),
    "Mish": ("mish", {}),
    "Selu": ("selu", {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805}),
    "Shrink": ("shrink", {"lambd": 0.5, "bias": 0.0}),
    "Sigmoid": ("sigmoid", {}),
    "Softplus": ("softplus", {}),
    "Softsign": ("softsign", {}),
    "Swish": ("swish", {"alpha": 1.0}),
    "Tanh": ("tanh", {}),
    "ThresholdedRelu": ("thresholded_relu", {"alpha": 1.0}),
}


def _emit(source: Source, activation: Activation) -> Tensor:
    x = source.input(0)
    if x.dtype != FLOAT:
        raise NeedsFloat(f"expected float32, got {x.dtype}")
    return source.emit(activation, [x], x.shape)


@reads(*_OPERATORS)
def read_activation(source: Source) -> Tensor:
    kind, defaults = _OPERATORS[source.op_type]
    parameters = (source.attribute(name, default) for name, default in defaults.items())
    return _emit(source, Activation(kind, *parameters))


@reads("Gelu")
def read_gelu(source: Source) -> Tensor:
    approximate = source.attribute("approximate", "none")
    if approximate not in ("none", "tanh"):
        raise Refusal(f"expected approximate to be none or tanh, got {approximate!r}")
    return _emit(source, Activation("gelu" if approximate == "none" else "gelu_tanh"))


@reads("Relu")
def read_relu(source: Source) -> Tensor:
    x = source.input(0)
    if x.dtype == FLOAT:
        return _emit(source, RELU)
    return apply(source, Function.MAX, x, source.literal(0, x.dtype))


@reads("Clip")
def read_clip(source: Source) -> Tensor:
    x, largest = source.input(0), float(np.finfo(FLOAT).max)
    if source.opset < 11:
        low, high = source.attribute("min", -largest), source.attribute("max", largest)
        return _emit(source, Activation.clip(low, high))
    bounds = source.optional(1), source.optional(2)
    for bound in filter(None, bounds):
        if bound.size != 1:
            raise Refusal(f"expected a single value as a bound, got {format_shape(bound.shape)}")
    if x.dtype == FLOAT:
        # An omitted bound is the largest finite value, so that infinities are clipped too.
        lower = bounds[0] or source.literal(-largest, FLOAT)
        upper = bounds[1] or source.literal(largest, FLOAT)
        if lower.value is not None and upper.value is not None:
            low, high = lower.value.item(), upper.value.item()
            # Exporters write ReLU and ReLU6 this way. Other bounds may be trained, as PACT's are.
            is_relu = low == 0 and high in (6, largest, np.inf)
            return _emit(source, Activation("clip", low, high, is_learned=not is_relu))
        bounds = lower, upper
    for op, limit in zip((Function.MAX, Function.MIN), bounds, strict=True):
        if limit is not None:
            scalar = source.emit(ops.Reshape(), [limit], ()) if limit.shape else limit
            x = apply(source, op, x, scalar)
    return x
