"""The numbers that turn an integer layer's sums into its results. All go into weights.bin."""

from dataclasses import dataclass

import numpy as np

from edgeinfer.core.errors import ModelError
from edgeinfer.generator import ops
from edgeinfer.generator.graph import Array, Node
from edgeinfer.generator.ops import Activation, Encoding, Encodings, bias_of, inputs_of
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.packing import pad_to_vectors
from edgeinfer.generator.program import Argument

# A ratio of scales beyond this could take a sum to infinity, and infinities add up to NaN.
_LARGEST_RATIO = 1e25


@dataclass(frozen=True)
class Filters:
    """A layer's weights as signed bytes, output channels first, and what they are by channel."""

    values: Array
    zero_points: Array
    scales: Array

    @staticmethod
    def of(layer: Node) -> "Filters":
        weights = inputs_of(layer).weights.quantised
        assert weights is not None
        first = weights.rearranged(lambda array: np.moveaxis(array, 0, -1)[(0,) * (array.ndim - 1)])
        values, zero_points = weights.values, first.zero_point.astype(np.int32)
        if values.dtype == np.uint8:
            values, zero_points = (values ^ 0x80).view(np.int8), zero_points - 128
        return Filters(values, zero_points, first.scale.astype(np.float32))


def encodings_of(node: Node) -> Encodings:
    assert isinstance(node.op, ops.Linear) and node.op.encodings
    return node.op.encodings


def encoding_field(
    builder: Builder, name: str, encoding: Encoding, limits: Activation | None = None
) -> Argument:
    """simd.h's Encoding. Rounding keeps the order of values, so a clip can follow it."""
    low, high = (limits.alpha, limits.beta) if limits else (-np.inf, np.inf)
    with np.errstate(over="ignore"):
        steps = np.rint(np.array([0, min(low, high), high], np.float32) / encoding.scale)
    levels = np.clip(steps + encoding.unsigned_zero, 0, 255).astype(np.uint8)
    return encoding.is_signed, builder.weight(f"{name}:levels", levels)


def ratios(node: Node, scales: Array, result: Encoding | None) -> Array:
    """`scales` over that of the node's result, in float32."""
    with np.errstate(over="ignore"):
        found = scales / result.scale if result else scales
    if not np.all(np.abs(found) < _LARGEST_RATIO):
        raise ModelError(
            f"Node {node.name!r}: its inputs' scales are over {_LARGEST_RATIO:g} times its "
            "result's. Quantise the model again, from data that reaches this layer."
        )
    return found


def scaling_fields(
    builder: Builder, node: Node, filters: Filters, operand_offset: int, groups: int = 1
) -> dict[str, Argument]:
    """scaling.h's Scaling, with each group's channels padded to whole vectors."""
    source, result = encodings_of(node).input, encodings_of(node).result
    matrix = filters.values.reshape(len(filters.values), -1)
    with np.errstate(over="ignore"):
        unit = source.scale * filters.scales
    scale = ratios(node, unit, result)
    whole, rest = _split_bias(node, unit, 2**31 - 255 * 255 * matrix.shape[1])
    totals = matrix.sum(axis=1, dtype=np.int64) - matrix.shape[1] * filters.zero_points
    operand_zero = source.unsigned_zero - operand_offset
    arrays = {
        # This may wrap around; the sum that it starts comes back.
        "bias": (whole - operand_zero * totals).astype(np.int32),
        "scale": scale,
        "offset": np.clip(rest / (result.scale if result else 1), -3e38, 3e38).astype(np.float32),
        "weight_zero": filters.zero_points,
    }
    traits = [filters.zero_points.any(), (matrix == -128).any()]
    stored = {
        name: pad_to_vectors(array.reshape(groups, -1), builder.profile.lanes)
        for name, array in arrays.items()
    }
    stored["traits"] = np.array(traits, np.uint8)
    return {
        f"scaling.{name}": builder.weight(f"{node.name}:{name}", array)
        for name, array in stored.items()
    }


def _split_bias(layer: Node, unit: Array, most: int) -> tuple[Array, Array]:
    """The bias as whole `unit`s, of which there are fewer than `most`, and a real remainder."""
    real = bias_of(layer).astype(np.float64)
    with np.errstate(all="ignore"):
        whole = np.rint(real / unit)
        rest = real - whole * unit
    bias = inputs_of(layer).bias
    if bias and (stored := bias.quantised):
        # A quantiser's bias is in these very units, give or take the rounding of their product.
        exact = np.isclose(stored.scale, unit, rtol=1e-6, atol=0)
        whole = np.where(exact, stored.values.astype(np.int64) - stored.zero_point, whole)
        rest = np.where(exact, 0, rest)
    fits = np.abs(whole) < most
    return np.where(fits, whole, 0).astype(np.int64), np.where(fits, rest, real)
