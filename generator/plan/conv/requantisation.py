"""The numbers that turn an integer layer's sums into its results. All go into weights.bin."""

from dataclasses import dataclass

import numpy as np

from edgeinfer.core.errors import ModelError
from edgeinfer.generator import ops
from edgeinfer.generator.graph import BYTES, Array, DType, Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.microkernels import Microkernel, microkernels
from edgeinfer.generator.plan.conv.parameters import Addition, Encoding
from edgeinfer.generator.program import Code
from edgeinfer.profiles import Profile

# A ratio of scales beyond this could take a sum to infinity, and infinities add up to NaN.
_LARGEST_RATIO = 1e25
# simd/integers.h's kWholeBits and kMostSteps.
_WHOLE_BITS = 0x4B400000
_MOST_STEPS = 32000


@dataclass(frozen=True)
class Filters:
    """A layer's weights as signed bytes, output channels first, and what they are by channel."""

    values: Array
    zero_points: Array
    scales: Array

    @staticmethod
    def of(node: Node) -> "Filters":
        weights = ops.inputs_of(node).weights.quantised
        assert weights is not None
        first = weights.by_row()
        values, zero_points = weights.values, first.zero_point.astype(np.int32)
        if values.dtype == np.uint8:
            values, zero_points = (values ^ 0x80).view(np.int8), zero_points - 128
        return Filters(values, zero_points, first.scale.astype(np.float32))


@dataclass(frozen=True)
class Scaling:
    """The arrays of requantise.h's Scaling, by channel, and the weights' traits."""

    bias: Array
    scales: Array
    offsets: Array
    weight_zeros: Array
    weight_traits: Array


def operand_type(profile: Profile) -> DType | None:
    """None where bytes of either sign are widened first."""
    int8 = microkernels(profile).int8
    return BYTES[int8.operand_offset > 0] if int8.operand_bytes == 1 else None


def sum_origin(profile: Profile) -> int:
    return _WHOLE_BITS if profile.isa == "neon" else 0


def operand_assertion(int8: Microkernel, profile: Profile) -> Code:
    condition = f"kGroup == {int8.group} && kOperandOffset == {int8.operand_offset}"
    condition += f" && kSumOrigin == {sum_origin(profile):#x}"
    return Code(condition, "ei/simd/integers.h")


def encoding(
    builder: Builder, name: str, meaning: ops.Encoding, clip: ops.Activation | None = None
) -> Encoding:
    """Rounding keeps the order of values, so a clip can follow it."""
    low, high = (clip.alpha, clip.beta) if clip else (-np.inf, np.inf)
    with np.errstate(over="ignore"):
        steps = np.rint(np.array([0, min(low, high), high], np.float32) / meaning.scale)
    levels = np.clip(steps + meaning.unsigned_zero, 0, 255).astype(np.uint8)
    return Encoding(is_signed=meaning.is_signed, levels=builder.weight(f"{name}:levels", levels))


def addition(builder: Builder, node: Node, add: ops.IntegerAdd) -> Addition:
    scales = np.array([add.left.scale, add.right.scale])
    return Addition(
        left=encoding(builder, f"{node.name}:left", add.left),
        right=encoding(builder, f"{node.name}:right", add.right),
        output=encoding(builder, f"{node.name}:sum", add.result, add.activation),
        ratios=builder.weight(f"{node.name}:ratios", ratios(node, scales, add.result)),
    )


def ratios(node: Node, scales: Array, result: ops.Encoding | None) -> Array:
    """`scales` over that of the result, in float32."""
    with np.errstate(over="ignore"):
        found = scales / result.scale if result else scales
    if not np.all(np.abs(found) < _LARGEST_RATIO):
        raise ModelError(
            f"Node {node.name!r}: its inputs' scales are over {_LARGEST_RATIO:g} times its "
            "result's. Quantise the model again, from data that reaches this layer."
        )
    return found


def scaling(node: Node, encodings: ops.Encodings, operand_offset: int, origin: int) -> Scaling:
    source, result, filters = encodings.input, encodings.result, Filters.of(node)
    matrix = filters.values.reshape(len(filters.values), -1)
    with np.errstate(over="ignore"):
        unit = source.scale * filters.scales
    scales = ratios(node, unit, result)
    whole, rest = _split_bias(node, unit, 2**31 - 255 * 255 * matrix.shape[1])
    totals = matrix.sum(axis=1, dtype=np.int64) - matrix.shape[1] * filters.zero_points
    operand_zero = source.unsigned_zero - operand_offset
    offsets = np.clip(rest / (result.scale if result else 1), -3e38, 3e38).astype(np.float32)
    centred = matrix - filters.zero_points.astype(np.int16)[:, None]
    sizes = np.abs(centred).sum(axis=1, dtype=np.int64)
    # Each input at the end of its range that suits its weight's sign.
    middle, reach = whole + (127.5 - source.unsigned_zero) * totals, 127.5 * sizes
    extra_steps = _extra_steps(np.abs(middle) + reach, scales, offsets)
    traits = filters.zero_points.any(), (matrix == -128).any(), extra_steps
    return Scaling(
        # This may wrap around; the sum that it starts comes back.
        bias=(whole - operand_zero * totals + origin).astype(np.int32),
        scales=scales,
        offsets=offsets,
        weight_zeros=filters.zero_points,
        weight_traits=np.array(traits, np.uint8),
    )


def dynamic_scaling(node: Node) -> Scaling:
    """As int8_dynamic.h takes them."""
    filters = Filters.of(node)
    matrix = filters.values.reshape(len(filters.values), -1)
    traits = filters.zero_points.any(), (matrix == -128).any(), 0
    return Scaling(
        bias=matrix.sum(axis=1, dtype=np.int32) - matrix.shape[1] * filters.zero_points,
        scales=filters.scales,
        offsets=ops.bias_of(node),
        weight_zeros=filters.zero_points,
        weight_traits=np.array(traits, np.uint8),
    )


def _extra_steps(largest: Array, scales: Array, offsets: Array) -> int:
    """requantise.h's ExtraSteps, for sums up to these sizes.

    Beyond 2^22 a sum in the low bits of a float comes out too large or too small, which is
    harmless if it saturates anyway.
    """
    sizes, shifts = np.abs(scales).astype(np.float64), np.abs(offsets).astype(np.float64)
    saturates = (largest < 2**28) & (sizes * 2**22 > 256 + shifts)
    converts = not np.all((largest <= 2**22) | saturates)
    if not converts:
        bits = _WHOLE_BITS + np.ceil(largest).astype(np.int32)
        largest = bits.view(np.float32).astype(np.float64) - 1.5 * 2**23
    limits = np.any(largest * sizes + shifts >= _MOST_STEPS)
    return int(converts + 2 * shifts.any() + 4 * limits)


def _split_bias(node: Node, unit: Array, most: int) -> tuple[Array, Array]:
    """The bias as whole `unit`s, of which there are fewer than `most`, and a real remainder."""
    real = ops.bias_of(node).astype(np.float64)
    with np.errstate(all="ignore"):
        whole = np.rint(real / unit)
        rest = real - whole * unit
    bias = ops.inputs_of(node).bias
    if bias and (stored := bias.quantised):
        # A quantiser's bias is in these very units, give or take the rounding of their product.
        exact = np.isclose(stored.scale, unit, rtol=1e-6, atol=0)
        whole = np.where(exact, stored.values.astype(np.int64) - stored.zero_point, whole)
        rest = np.where(exact, 0, rest)
    fits = np.abs(whole) < most
    return np.where(fits, whole, 0).astype(np.int64), np.where(fits, rest, real)
