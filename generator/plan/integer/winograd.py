"""The planner's side of integer/winograd.h."""

from collections.abc import Iterator

import numpy as np

from edgeinfer.generator.graph import Array, Node
from edgeinfer.generator.options import Choice
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.direct import blocked_choice
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Candidate, Machine
from edgeinfer.generator.plan.conv.operands import Kernel
from edgeinfer.generator.plan.integer import direct
from edgeinfer.generator.plan.integer.multiplier import Multiplier
from edgeinfer.generator.plan.integer.numbers import Filters, scaling_fields
from edgeinfer.generator.plan.integer.operands import Product
from edgeinfer.generator.plan.sizes import align, divide_up
from edgeinfer.generator.program import Op

ALGORITHM = "winograd-4x4"
_POSITIONS = 36
# No row adds up to more than 7, so weights of 9 bits still fit 16 when both axes are transformed.
_TRANSFORM = np.array([[6, 0, 0], [-2, -2, -2], [-2, 2, -2], [1, 2, 4], [1, -2, 4], [0, 0, 6]])
_OPERAND_OFFSET = 128
_EXACT_BELOW = 2**25
# What transforming one vector at one position costs, in multiplications.
_TRANSFORM_COST = 6
# Weights of several times the last cache push every activation out of it, and take memory's time
# from all other programs. They must win by this margin; `tune` can find that they do.
_FLOODING_COST = 1.3
_TILE_ROWS = 6
_MOST_BLOCK_TILES = 72


def applies(layer: Layer, lanes: int) -> bool:
    window = layer.window
    plain = (window.kernel, window.strides, window.dilations) == ((3, 3), (1, 1), (1, 1))
    return plain and layer.groups == 1 and layer.input_channels >= 2 * lanes


def candidates(node: Node, layer: Layer, machine: Machine) -> Iterator[Candidate]:
    profile, multiplier = machine.profile, Multiplier.of(machine.profile)
    tiles, inputs = _tile_count(layer), align(layer.input_channels, multiplier.wide_depth_unit)
    outputs = align(layer.output_channels, multiplier.lanes)
    weights = 2 * _POSITIONS * inputs * outputs
    products = inputs * outputs / multiplier.wide_group
    work = tiles * _POSITIONS * (products + _TRANSFORM_COST * (inputs / 2 + outputs))
    tile_bytes = _POSITIONS * (2 * inputs + 4 * multiplier.wide_tile_channels)
    resident = machine.keeps_weights(weights)
    most = int(machine.own_l2 * (0.25 if resident else 0.6)) // tile_bytes
    most = min(max(most // _TILE_ROWS, 3) * _TILE_ROWS, _MOST_BLOCK_TILES)
    by_channels = tiles < 3 * _TILE_ROWS * min(profile.cores, 2 if resident else profile.cores)
    floods = weights > 2 * machine.last_level
    for size, split in ((most, by_channels), (most, not by_channels), (2 * most, by_channels)):
        blocks = divide_up(tiles, size)
        traffic = machine.weight_traffic(weights, blocks)
        traffic += machine.activation_traffic(node.input(0).nbytes, node.output.nbytes)
        choice = blocked_choice(ALGORITHM, divide_up(tiles, blocks), split, profile.prefetch_bytes)
        seconds = machine.seconds(work / multiplier.lanes, traffic)
        yield Candidate(choice, seconds * _FLOODING_COST if floods else seconds, traffic)


def kernel(builder: Builder, product: Product, choice: Choice) -> Kernel:
    node, layer = product.node, product.layer
    multiplier, filters = Multiplier.of(builder.profile), Filters.of(layer.node)
    centred = filters.values - filters.zero_points.astype(np.int16).reshape(-1, 1, 1, 1)
    is_exact = _OPERAND_OFFSET * np.abs(centred).sum(axis=(1, 2, 3)).max() < _EXACT_BELOW
    packed = _panels(centred, multiplier).view(np.int8)
    if not is_exact:
        plain = direct.packed_weights(layer, filters, multiplier).ravel()
        packed = np.pad(plain, (0, packed.size - plain.size))

    block = min(int(choice["block"]), _tile_count(layer))
    tile_bytes = direct.spread(2 * align(layer.input_channels, multiplier.wide_depth_unit))
    position_bytes = direct.spread(block * tile_bytes)
    scratch = _POSITIONS * (block * 4 * multiplier.wide_tile_channels + position_bytes)
    fallback, fallback_scratch = direct.block_fields(
        product, {**choice, "block": 4 * multiplier.tile_pixels}, multiplier
    )
    offset = _OPERAND_OFFSET if is_exact else multiplier.operand_offset
    flag = builder.weight(f"{node.name}:is_transformed", np.array([is_exact], np.uint8))
    inner = {
        **product.fields,
        **fallback,
        **scaling_fields(builder, node, filters, offset),
        "weights": builder.weight(f"{node.name}:weights", packed),
    }
    fields = {
        **{f"direct.{name}": value for name, value in inner.items()},
        "is_transformed": flag,
        "block_tiles": block,
        "tile_pitch": tile_bytes // 2,
        "position_pitch": position_bytes // 2,
    }
    return Kernel(
        Op("IntegerWinograd", "ei/integer/winograd.h", fields),
        f"int8 Winograd F(4x4,3x3) {_TILE_ROWS}x{multiplier.wide_tile_channels}, block {block}, "
        f"split {choice['split']}, prefetch {choice['prefetch']}",
        scratch_bytes=max(scratch + layer.input_channels, fallback_scratch),
    )


def _tile_count(layer: Layer) -> int:
    batch, _, height, width = layer.output_shape
    return batch * divide_up(height, 4) * divide_up(width, 4)


def _panels(centred: Array, multiplier: Multiplier) -> Array:
    """[output][input][3][3], transformed, as wide_product.h's weights for each panel in turn."""
    outputs, inputs = centred.shape[:2]
    # Floats hold these small integers exactly, and multiply faster.
    both_axes = np.kron(_TRANSFORM, _TRANSFORM).astype(np.float32)
    values = (both_axes @ centred.reshape(-1, 9).T).astype(np.int16).reshape(-1, outputs, inputs)
    padding = [(0, 0), (0, -outputs % multiplier.lanes), (0, -inputs % multiplier.wide_depth_unit)]
    padded = np.pad(values, padding)
    by_lane = padded.reshape(*padded.shape[:2], -1, multiplier.wide_group)
    width = multiplier.wide_tile_channels
    firsts = range(0, padded.shape[1], width)
    return np.concatenate([by_lane[:, at : at + width].swapaxes(1, 2).ravel() for at in firsts])
