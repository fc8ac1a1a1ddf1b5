"""Direct convolution and dense layers: the planner's side of direct.h."""

from collections.abc import Iterator
from itertools import starmap

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import is_a
from edgeinfer.generator.ops import bias_of, inputs_of
from edgeinfer.generator.options import Choice
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import packing, weights
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Candidate, Machine
from edgeinfer.generator.plan.conv.operands import (
    Kernel,
    Operands,
    channel_pitch,
    epilogue_fields,
    image,
    window_fields,
    zeros,
)
from edgeinfer.generator.plan.sizes import CACHE_LINE, FLOAT_BYTES, align, divide_up
from edgeinfer.generator.program import Op
from edgeinfer.generator.view import View

_POINTER_BYTES = 8
# With fewer channels a tap is too short a run to repay its pointer.
_FEW_CHANNELS = 8
MOST_BLOCK_TILES = 64


def copies_input(layer: Layer) -> bool:
    """Such a layer reads its input with any strides."""
    narrow = layer.input_channels < _FEW_CHANNELS and layer.groups == 1
    return narrow and layer.window.kernel[1] > 1 and layer.window.dilations[1] == 1


def weight_bytes(layer: Layer, machine: Machine) -> int:
    lanes = layer.format.lanes(machine.profile)
    groups = layer.merged_groups(lanes)
    depth = layer.taps * layer.input_channels // groups + layer.shortcut_channels
    return (
        groups * align(layer.output_channels // groups, lanes) * depth * layer.format.weight_bytes
    )


def candidates(layer: Layer, machine: Machine) -> Iterator[Candidate]:
    profile = machine.profile
    size = weight_bytes(layer, machine)
    window = layer.window
    fresh_taps = min(window.kernel[0], window.strides[0]) * min(window.kernel[1], window.strides[1])
    pixel_bytes = (layer.input_channels * fresh_taps + layer.shortcut_channels) * FLOAT_BYTES
    all_tiles = divide_up(layer.pixels, profile.tile_pixels)
    # In half arithmetic, what the panels meet is a copy of every tap.
    held_bytes = layer.depth * 2 if layer.format is Format.HALF else pixel_bytes
    tile_bytes = held_bytes * profile.tile_pixels

    if _weights_stay(layer, machine):
        # The weights stay in L2 while small blocks of pixels pass through L1.
        tiles = min(max(machine.l1 // 2 // tile_bytes, 4), 16)
        if weights.stages_weights(layer, profile, layer.pixels):
            # Each block widens all the weights again.
            tiles = 16
        if copies_input(layer):
            # Several rows at a time, since neighbouring rows copy much of the same input.
            row_tiles = divide_up(layer.output_shape[3], profile.tile_pixels)
            tiles = min(max(4 * row_tiles, tiles), MOST_BLOCK_TILES)
        by_channels = all_tiles < 2 * profile.cores
    else:
        # A block of pixels stays in L2 while all the weights pass by.
        tiles = min(max(int(machine.l2 * 0.45) // tile_bytes, 4), MOST_BLOCK_TILES)
        by_channels = profile.l2_shared or size > layer.pixels * pixel_bytes

    def candidate(tiles: int, by_channels: bool, prefetch: int) -> Candidate:
        blocks = divide_up(all_tiles, max(tiles, 1))
        output = layer.node.output.nbytes
        read = layer.pixels * pixel_bytes
        traffic = machine.weight_traffic(size, blocks) + machine.activation_traffic(read, output)
        block = divide_up(all_tiles, blocks) * profile.tile_pixels
        choice = blocked_choice("direct", block, by_channels, prefetch)
        operations = layer.pixels * size / layer.format.weight_bytes / layer.format.lanes(profile)
        outputs = layer.output_channels // layer.groups
        operations *= weights.conversion_cost(layer, profile, block, layer.depth, outputs)
        return Candidate(choice, machine.seconds(operations, traffic), traffic)

    return starmap(candidate, blockings(tiles, by_channels, profile.prefetch_bytes))


def blocked_choice(algorithm: str, block: int, by_channels: bool, prefetch: int) -> Choice:
    split = "channels" if by_channels else "pixels"
    return {"algorithm": algorithm, "block": block, "split": split, "prefetch": prefetch}


def blockings(tiles: int, by_channels: bool, prefetch: int) -> list[tuple[int, bool, int]]:
    """The model's choice, then others that it cannot tell from it but `tune` can."""
    return [
        (tiles, by_channels, prefetch),
        (tiles, not by_channels, prefetch),
        (min(tiles * 3, 4 * MOST_BLOCK_TILES), by_channels, prefetch),
        (tiles // 2, by_channels, prefetch),
        (tiles, by_channels, 0 if prefetch else 1024),
    ]


def kernel(builder: Builder, layer: Layer, operands: Operands, choice: Choice) -> Kernel:
    profile = builder.profile
    lanes = layer.format.lanes(profile)
    groups = layer.merged_groups(lanes)
    block = align(min(int(choice["block"]), layer.pixels), profile.tile_pixels)
    matrices = packing.grouped_weights(layer, groups)
    matrices = matrices.reshape(*matrices.shape[:2], -1)
    fields = window_fields(layer, operands)
    if groups > 1:
        fields["groups"] = groups

    runs, copy_bytes = layer.taps, 0
    if copies_input(layer):
        fields["copies_input"] = True
        fields["input_channel_pitch"] = channel_pitch(operands.input)
        runs, copy_bytes = layer.window.kernel[0], _copy_bytes(layer, block)
    if operands.shortcut:
        shortcut_weights = inputs_of(layer.node).shortcut_weights
        assert shortcut_weights and isinstance(layer.node.op, ops.Conv)
        extra = shortcut_weights.data
        matrices = np.concatenate([matrices, extra.reshape(1, layer.output_channels, -1)], axis=2)
        fields["shortcut"] = image(operands.shortcut)
        fields["shortcut_stride"] = layer.node.op.shortcut_stride
        runs += 1

    name = layer.node.name
    bias = packing.pad_to_vectors(bias_of(layer.node).reshape(groups, -1), lanes)
    fields["bias"] = builder.weight(f"{name}:bias", bias)
    if is_a(layer.node, ops.Conv) and _reads_padding(layer):
        fields["zeros"] = zeros(builder, layer, layer.input_channels)
    scratch = align(block * (runs + 2) * _POINTER_BYTES, CACHE_LINE) + copy_bytes
    fields["weights"], scratch = weights.stored(builder, layer, matrices, groups, block, scratch)
    fields |= epilogue_fields(layer, operands)
    fields["block_pixels"] = block
    fields["split_channels"] = choice["split"] == "channels"
    fields["prefetch_bytes"] = int(choice["prefetch"])
    if choice["prefetch"] and _streams_pixels(layer, operands, Machine(profile)):
        fields["prefetches_pixels"] = True

    algorithm = "dense" if is_a(layer.node, ops.Dense) else "direct"
    return Kernel(
        Op("DirectConv", "ei/conv/direct.h", fields),
        f"{algorithm} {profile.tile_pixels}x{layer.format.tile_channels(profile)}, "
        f"block {block}, split {choice['split']}, prefetch {choice['prefetch']}",
        scratch_bytes=scratch,
        format=layer.format,
        may_overwrite_residual=not layer.residual_last,
    )


def _weights_stay(layer: Layer, machine: Machine) -> bool:
    return machine.keeps_weights(weight_bytes(layer, machine))


def _streams_pixels(layer: Layer, operands: Operands, machine: Machine) -> bool:
    """Whether it is the pixels that come from afar, each block right behind the last."""
    packed = all(
        isinstance(place, View) and 0 < place.strides[3] <= 2 * place.shape[1]
        for place in (operands.input, operands.output)
    )
    large = layer.node.input(0).nbytes + layer.node.output.nbytes > machine.l2
    pointwise = layer.taps == 1 and layer.window.strides == (1, 1) and layer.groups == 1
    return packed and large and pointwise and _weights_stay(layer, machine)


def _reads_padding(layer: Layer) -> bool:
    window = layer.window
    return any(window.pads) or any(
        (layer.output_shape[2 + axis] - 1) * window.strides[axis]
        + (window.kernel[axis] - 1) * window.dilations[axis]
        >= layer.input_shape[2 + axis]
        for axis in (0, 1)
    )


def _copy_bytes(layer: Layer, block: int) -> int:
    width = layer.output_shape[3]
    rows = 1 if width >= block else divide_up(block - 1, width) + 1
    input_rows = (rows - 1) * layer.window.strides[0] + layer.row_span
    input_columns = (min(width, block) - 1) * layer.window.strides[1] + layer.window.kernel[1]
    return input_rows * input_columns * layer.input_channels * FLOAT_BYTES
