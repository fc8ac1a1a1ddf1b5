"""A product's weights in the layer's format: the planner's side of Panels and of ei/half."""

import shlex

import numpy as np

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.graph import Array
from edgeinfer.generator.ops import inputs_of
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import packing
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.sizes import CACHE_LINE, FLOAT_BYTES, align
from edgeinfer.generator.program import Argument, Op
from edgeinfer.profiles import Profile

_LARGEST_HALF = float(np.finfo(np.float16).max)
# A channel's largest weight is scaled up to at least half of 2 to this power. Then underflow costs
# its others less than rounding costs that one, and sums still have room to grow.
_LEAST_EXPONENT = -5
# Scales are normal floats, since others count as zero during an inference.
_LEAST_SCALE_EXPONENT = int(np.finfo(np.float32).minexp)
# In multiply-adds: making a vector of floats from halves, or the reverse.
_CONVERSION_COST = 3


def stored(
    builder: Builder, layer: Layer, matrices: Array, groups: int, block: int, scratch_bytes: int
) -> tuple[Argument, int]:
    """The Panels of [position and group][output][depth], for products of `block` pixels.

    Also returns `scratch_bytes` with the format's staging added.
    """
    profile, name = builder.profile, layer.node.name
    if layer.format is Format.FLOAT:
        return builder.weight(f"{name}:weights", packing.panels(matrices, profile)), scratch_bytes

    _require_range(layer, matrices)
    halves, scales = _to_halves(matrices, groups)
    scales = packing.pad_to_vectors(scales, layer.format.lanes(profile))
    bits = packing.panels(halves, profile, layer.format).view(np.uint16)
    fields: dict[str, Argument] = {
        "scales": builder.weight(f"{name}:scales", scales),
        "values": builder.weight(f"{name}:weights", bits),
    }
    depth = matrices.shape[2]
    if layer.format is Format.HALF:
        struct, header = "HalfPanels", "ei/half/arithmetic.h"
        staging = block * align(depth, layer.format.lanes(profile)) * halves.itemsize
    elif stages_weights(layer, profile, block):
        struct, header = "StagedPanels", "ei/half/staged.h"
        staging = depth * profile.tile_channels * FLOAT_BYTES
    else:
        return Op("WidenedPanels", "ei/half/widened.h", fields), scratch_bytes
    offset = align(scratch_bytes, CACHE_LINE)
    return Op(struct, header, {**fields, "staging_offset": offset}), offset + staging


def stages_weights(layer: Layer, profile: Profile, block: int) -> bool:
    """Whether to widen each panel once for a block, rather than in every tile.

    Only AVX-512 has the registers and the spare turns to widen for next to nothing as it loads.
    """
    whole_tile = min(block, layer.pixels) >= profile.tile_pixels
    return layer.format is Format.HALF_WEIGHTS and profile.isa != "avx512" and whole_tile


def conversion_cost(layer: Layer, profile: Profile, block: int, depth: int, outputs: int) -> float:
    """What conversions add to a product's multiply-adds, as a factor."""
    if layer.format is Format.HALF:
        stretch = min(depth, 32) if depth <= 128 else 64  # arithmetic.cpp's stretch_for().
        return 1 + 2 * _CONVERSION_COST * (1 / stretch + 1 / outputs)
    return 1 + _CONVERSION_COST / block if stages_weights(layer, profile, block) else 1


def _require_range(layer: Layer, matrices: Array) -> None:
    # Winograd's matrices may be smaller than the weights, or larger.
    inputs = inputs_of(layer.node)
    tensors = inputs.weights, inputs.shortcut_weights
    for values in (*(tensor.data for tensor in tensors if tensor), matrices):
        largest = np.abs(values).max(initial=0)
        if largest > _LARGEST_HALF:
            name = layer.node.name
            raise ModelError(
                f"Node {name!r} needs a weight of size {largest:g}, with any normalisation folded "
                f"in, and fp16 ends at {_LARGEST_HALF:g}. Keep the node in fp32 with "
                f"--keep-float {shlex.quote(name)}"
            )


def _to_halves(matrices: Array, groups: int) -> tuple[Array, Array]:
    """The halves, and for each [group][output] the power of two that restores them."""
    by_group = matrices.reshape(-1, groups, *matrices.shape[1:])
    _, exponents = np.frexp(np.abs(by_group).max(axis=(0, 3), initial=0))
    shifts = np.clip(exponents - _LEAST_EXPONENT, _LEAST_SCALE_EXPONENT, 0)
    scales = np.ldexp(np.float32(1), shifts)
    return (by_group / scales[:, :, None]).astype(np.float16).reshape(matrices.shape), scales
