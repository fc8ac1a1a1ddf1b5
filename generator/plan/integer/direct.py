"""The planner's side of integer/conv.h."""

from collections.abc import Iterator
from itertools import starmap

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Array, Node, is_a
from edgeinfer.generator.options import Choice
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.direct import MOST_BLOCK_TILES, blocked_choice, blockings
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Candidate, Machine
from edgeinfer.generator.plan.conv.operands import Kernel
from edgeinfer.generator.plan.integer.multiplier import Multiplier
from edgeinfer.generator.plan.integer.numbers import Filters, encodings_of, scaling_fields
from edgeinfer.generator.plan.integer.operands import Product, pixel_pitch
from edgeinfer.generator.plan.sizes import CACHE_LINE, align, divide_up, odd_lines
from edgeinfer.generator.program import Argument, Op


def kernel(builder: Builder, product: Product, choice: Choice) -> Kernel:
    node, layer = product.node, product.layer
    multiplier, filters = Multiplier.of(builder.profile), Filters.of(layer.node)
    groups, _ = _groups_and_depth(layer, multiplier)
    blocking, scratch = block_fields(product, choice, multiplier)
    fields = {
        **product.fields,
        **({"groups": groups} if groups > 1 else {}),
        **scaling_fields(builder, node, filters, multiplier.operand_offset, groups),
        "weights": builder.weight(
            f"{node.name}:weights", packed_weights(layer, filters, multiplier)
        ),
        **blocking,
    }
    return Kernel(
        Op("IntegerConv", "ei/integer/conv.h", fields),
        f"int8 {'dense' if is_a(node, ops.Dense) else 'direct'} {multiplier.name} "
        f"{multiplier.tile_pixels}x{multiplier.tile_channels}, block {blocking['block_pixels']}, "
        f"split {choice['split']}, prefetch {choice['prefetch']}",
        scratch_bytes=scratch,
    )


def block_fields(
    product: Product, choice: Choice, multiplier: Multiplier
) -> tuple[dict[str, Argument], int]:
    """The fields that follow from `choice`, and the scratch that they take."""
    block = align(min(int(choice["block"]), product.layer.pixels), multiplier.tile_pixels)
    fields: dict[str, Argument] = {
        "block_pixels": block,
        "split_channels": choice["split"] == "channels",
        "prefetch_bytes": int(choice["prefetch"]),
    }
    if _reads_in_place(product, multiplier):
        return fields | {"in_place": True}, 0
    row_bytes = _row_bytes(_groups_and_depth(product.layer, multiplier)[1], multiplier)
    return fields | {"block_pitch": row_bytes // multiplier.operand_bytes}, block * row_bytes


def packed_weights(layer: Layer, filters: Filters, multiplier: Multiplier) -> Array:
    groups, _ = _groups_and_depth(layer, multiplier)
    return _panels(_matrices(layer, filters, groups), multiplier)


def spread(size: int) -> int:
    """Long rows take an odd number of cache lines, so that neighbours do not share a set."""
    return size if size <= CACHE_LINE else odd_lines(size)


def _groups_and_depth(layer: Layer, multiplier: Multiplier) -> tuple[int, int]:
    groups = layer.merged_groups(multiplier.lanes)
    return groups, layer.taps * layer.input_channels // groups


def _row_bytes(depth: int, multiplier: Multiplier) -> int:
    return spread(align(depth, multiplier.depth_unit) * multiplier.operand_bytes)


def candidates(node: Node, layer: Layer, machine: Machine) -> Iterator[Candidate]:
    profile, multiplier = machine.profile, Multiplier.of(machine.profile)
    groups, depth = _groups_and_depth(layer, multiplier)
    weights = groups * align(layer.output_channels // groups, multiplier.lanes) * depth
    tile_bytes = _row_bytes(depth, multiplier) * multiplier.tile_pixels
    all_tiles = divide_up(layer.pixels, multiplier.tile_pixels)
    if machine.keeps_weights(weights):
        # The weights stay in L2 while small blocks of pixels pass through L1.
        tiles = min(max(machine.l1 // 2 // tile_bytes, 4), 16)
        by_channels = all_tiles < 2 * profile.cores
    else:
        # A block of pixels stays in L2 while all the weights pass by. Threads that split the
        # channels each gather the same block.
        tiles = min(max(int(machine.own_l2 * 0.5) // tile_bytes, 4), MOST_BLOCK_TILES)
        by_channels = profile.l2_shared or weights > layer.pixels * depth

    def candidate(tiles: int, by_channels: bool, prefetch: int) -> Candidate:
        blocks = divide_up(all_tiles, max(tiles, 1))
        traffic = machine.weight_traffic(weights, blocks)
        traffic += machine.activation_traffic(node.input(0).nbytes, node.output.nbytes)
        block = divide_up(all_tiles, blocks) * multiplier.tile_pixels
        choice = blocked_choice("direct", block, by_channels, prefetch)
        operations = layer.pixels * weights / multiplier.lanes / multiplier.rate
        return Candidate(choice, machine.seconds(operations, traffic), traffic)

    return starmap(candidate, blockings(tiles, by_channels, profile.prefetch_bytes))


def _reads_in_place(product: Product, multiplier: Multiplier) -> bool:
    node, layer, source = product.node, product.layer, product.source
    window = layer.window
    pointwise = (window.kernel, window.strides, window.pads) == ((1, 1), (1, 1), (0, 0))
    whole = layer.input_shape[2:] == layer.output_shape[2:]
    encoding = encodings_of(node).input
    as_operands = multiplier.group == 4 and 128 * encoding.is_signed == multiplier.operand_offset
    unpadded = _groups_and_depth(layer, multiplier)[1] % multiplier.depth_unit == 0
    even = layer.pixels == 1 or (source.shape[3] > 1 and pixel_pitch(source) is not None)
    return pointwise and whole and as_operands and unpadded and even


def _matrices(layer: Layer, filters: Filters, groups: int) -> Array:
    """[group][output][depth]. Between merged groups, each channel has its zero point."""
    merged, outputs = layer.groups // groups, layer.output_channels // layer.groups
    source = filters.values.reshape(groups, merged, outputs, -1, layer.taps).swapaxes(3, 4)
    if merged > 1:
        zeros = filters.zero_points.astype(np.int8).reshape(groups, merged, outputs, 1, 1, 1)
        own = np.eye(merged, dtype=bool).reshape(merged, 1, 1, merged, 1)
        source = np.where(own, source[:, :, :, :, None], zeros)
    return source.reshape(groups, merged * outputs, -1)


def _panels(matrices: Array, multiplier: Multiplier) -> Array:
    """[group][output][depth] as integer/product.h's panels, one group after another."""
    groups, channels, depth = matrices.shape
    padding = [(0, 0), (0, -channels % multiplier.lanes), (0, -depth % multiplier.depth_unit)]
    padded = np.pad(matrices, padding)
    by_lane = padded.reshape(*padded.shape[:2], -1, multiplier.group)
    panels = [
        by_lane[:, first : first + multiplier.tile_channels].swapaxes(1, 2).reshape(groups, -1)
        for first in range(0, padded.shape[1], multiplier.tile_channels)
    ]
    return np.concatenate(panels, axis=1)
