"""What ONNX Runtime's optimisers make of standard operators, read as those operators again."""

from typing import Any

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    flag,
    float_input,
    over_deviation,
    require_broadcasts,
    shaped_input,
    transpose,
)
from edgeinfer.generator.frontend.readers.reduce import emit_reduce
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import BYTES, FLOAT, Tensor, format_shape
from edgeinfer.generator.ops import Function

_LIMITS = "Float32."
_WINDOW = ("auto_pad", "dilations", "kernel_shape", "pads", "strides")
# The activations that are fused, with the attributes that their parameters stand for.
_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "ThresholdedRelu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}


def _activation(source: Source) -> tuple[str, tuple[str, ...]]:
    name = source.attribute("activation", "")
    if not isinstance(name, str) or (name and name not in _ACTIVATIONS):
        raise Refusal(f"expected an activation among {', '.join(_ACTIVATIONS)}, got {name!r}")
    return name or "Identity", _ACTIVATIONS.get(name, ())


@reads("com.microsoft.FusedConv", limits="As Conv.")
def read_fused_conv(source: Source) -> Tensor:
    source.require_inputs(2, 4)
    window, groups = source.attributes_among(*_WINDOW), source.typed_attribute("group", 1)
    y = source.read_as("Conv", source.inputs[:3], group=groups, **window)
    if source.optional(3):
        y = apply(source, Function.ADD, y, shaped_input(source, 3, "Z", y.shape))
    (name, roles), numbers = _activation(source), source.attribute("activation_params", ())
    if not isinstance(numbers, tuple) or [type(each) for each in numbers] != [float] * len(roles):
        raise Refusal(f"expected {len(roles)} floats as activation_params, got {numbers}")
    return source.read_as(name, [y], 7, **dict(zip(roles, numbers, strict=True)))


@reads("com.microsoft.FusedGemm", limits="As Gemm.")
def read_fused_gemm(source: Source) -> Tensor:
    source.require_inputs(2, 3)
    factors: dict[str, Any] = {
        name: source.typed_attribute(name, 1.0) for name in ("alpha", "beta")
    }
    y = source.read_as(
        "Gemm", source.inputs, **factors, **source.attributes_among("transA", "transB")
    )
    name, roles = _activation(source)
    given = [role for role in roles if f"activation_{role}" in source.attributes]
    numbers = {role: source.typed_attribute(f"activation_{role}", 0.0) for role in given}
    return source.read_as(name, [y], 7, **numbers)


@reads("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul", limits="As MatMul.")
def read_fused_matmul(source: Source) -> Tensor:
    source.require_inputs(2, 2)
    factors = []
    for index, side in enumerate("AB"):
        x = float_input(source, index, 1)
        order = list(range(len(x.shape)))
        if flag(source, f"transBatch{side}") and len(order) > 2:
            order.insert(-1, order.pop(0))
        if flag(source, f"trans{side}"):
            order[-2:] = order[-2:][::-1]
        factors.append(x if order == sorted(order) else transpose(source, x, tuple(order)))
    y, alpha = source.read_as("MatMul", factors), source.typed_attribute("alpha", 1.0)
    return y if alpha == 1 else apply(source, Function.MUL, y, alpha)


def with_bias(source: Source, x: Tensor, index: int) -> Tensor:
    """`x` plus the input at `index`, if there is one, along the last axis."""
    if not source.optional(index):
        return x
    return apply(source, Function.ADD, x, shaped_input(source, index, "bias", x.shape[-1:]))


@reads("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu", limits=_LIMITS)
def read_bias_gelu(source: Source) -> Tensor:
    source.require_inputs(1, 2)
    x = with_bias(source, float_input(source, 0), 1)
    gelu = ops.Activation("gelu_tanh" if source.op_type == "FastGelu" else "gelu")
    return source.emit(gelu, [x], x.shape)


@reads("com.microsoft.QuickGelu", limits=_LIMITS)
def read_quick_gelu(source: Source) -> Tensor:
    source.require_inputs(1, 1)
    x, alpha = float_input(source, 0), source.typed_attribute("alpha", 1.702)
    swish = ops.Activation("silu") if alpha == 1 else ops.Activation("swish", alpha)
    return source.emit(swish, [x], x.shape)


def _rms_norm(source: Source, x: Tensor, scale: Tensor, axis: int, epsilon: float) -> list[Tensor]:
    """The result, and one over the root mean square."""
    require_broadcasts(scale, "the scale", x.shape)
    axes = tuple(range(source.axis(axis, len(x.shape)), len(x.shape)))
    square = emit_reduce(source, apply(source, Function.MUL, x, x), "mean", axes)
    factor = over_deviation(source, source.literal(1, FLOAT), square, epsilon)
    return [apply(source, Function.MUL, apply(source, Function.MUL, x, factor), scale), factor]


@reads("SimplifiedLayerNormalization", limits=_LIMITS)
def read_simplified_layer_norm(source: Source) -> list[Tensor]:
    source.require_inputs(2, 2)
    source.attribute("stash_type", 1)  # Of the second result, which is float32 here.
    axis, epsilon = source.typed_attribute("axis", -1), source.typed_attribute("epsilon", 1e-5)
    return _rms_norm(source, float_input(source, 0, 1), float_input(source, 1), axis, epsilon)


def layer_norm(source: Source, x: Tensor, scale: int, bias: int) -> Tensor:
    """Along the last axis. `scale` and `bias` are positions among the inputs."""
    given = (scale, bias) if source.optional(bias) else (scale,)
    affine = [shaped_input(source, index, "a scale or bias", x.shape[-1:]) for index in given]
    norm = ops.LayerNorm((len(x.shape) - 1,), source.typed_attribute("epsilon", 1e-12))
    return source.emit(norm, [x, *affine], x.shape)


@reads(
    "com.microsoft.SkipLayerNormalization",
    "com.microsoft.SkipSimplifiedLayerNormalization",
    limits="Float32; no mean or inv_std_var output.",
)
def read_skip_layer_norm(source: Source) -> list[Tensor]:
    is_simplified = "Simplified" in source.op_type
    source.require_inputs(3, 5 - is_simplified)
    if source.wants_output(1) or source.wants_output(2):
        raise Refusal("expected no mean or inv_std_var output, which are for training")
    x, skip = float_input(source, 0, 2), float_input(source, 1, 2)
    require_broadcasts(skip, "skip", x.shape)
    total = apply(source, Function.ADD, with_bias(source, x, 4 - is_simplified), skip)
    if is_simplified:
        scale = shaped_input(source, 2, "gamma", x.shape[-1:])
        y = _rms_norm(source, total, scale, -1, source.typed_attribute("epsilon", 1e-12))[0]
    else:
        y = layer_norm(source, total, 2, 3)
    return [y, y, y, total]


def in_channels_first(source: Source, x: Tensor) -> Tensor:
    rank = len(x.shape)
    if rank < 3:
        raise Refusal(f"expected at least 3 axes, got shape {format_shape(x.shape)}")
    return transpose(source, x, (0, rank - 1, *range(1, rank - 1)))


def in_channels_last(source: Source, x: Tensor) -> Tensor:
    return transpose(source, x, (0, *range(2, len(x.shape)), 1))


@reads("com.microsoft.NhwcMaxPool", limits="8-bit integers.")
def read_nhwc_max_pool(source: Source) -> Tensor:
    source.require_inputs(1, 1)
    if (x := source.input(0)).dtype not in BYTES:
        raise Refusal(f"expected int8 or uint8, got {x.dtype}")
    window = source.attributes_among(*_WINDOW, "ceil_mode")
    return in_channels_last(
        source, source.read_as("MaxPool", [in_channels_first(source, x)], **window)
    )
