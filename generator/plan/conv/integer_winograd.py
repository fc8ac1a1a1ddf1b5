"""Exact Winograd convolution of bytes: the planner's side of integer/winograd.h."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgeinfer.generator.graph import Array
from edgeinfer.generator.options import Choice
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import direct
from edgeinfer.generator.plan.conv.epilogue import epilogue, padding
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Candidate, Machine
from edgeinfer.generator.plan.conv.microkernels import Microkernel, microkernels
from edgeinfer.generator.plan.conv.operands import Kernel, Operands
from edgeinfer.generator.plan.conv.parameters import IntegerWinograd
from edgeinfer.generator.plan.conv.requantisation import Filters
from edgeinfer.generator.plan.conv.weights import pointer_table_bytes, sources_of
from edgeinfer.generator.plan.conv.winograd import tile_count
from edgeinfer.generator.plan.sizes import CACHE_LINE, align, divide_up, odd_lines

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
_MOST_BLOCK_TILES = 72


def applies(layer: Layer) -> bool:
    window = layer.window
    plain = (window.kernel, window.strides, window.dilations) == ((3, 3), (1, 1), (1, 1))
    wide = layer.model_groups == 1 and layer.input_channels >= 2 * layer.profile.lanes
    return plain and wide and layer.format is Format.INT8 and not layer.is_dynamic


def candidates(layer: Layer, machine: Machine) -> Iterator[Candidate]:
    profile, int16 = layer.profile, microkernels(layer.profile).int16
    tiles, inputs = tile_count(layer, (4, 4)), align(layer.input_channels, int16.depth_unit)
    outputs, rows = align(layer.output_channels, int16.lanes), int16.tile_rows
    weights = 2 * _POSITIONS * inputs * outputs
    products = inputs * outputs / int16.rate
    work = tiles * _POSITIONS * (products + _TRANSFORM_COST * (inputs / 2 + outputs))
    tile_bytes = _POSITIONS * (2 * inputs + 4 * int16.tile_vectors * int16.lanes)
    resident = machine.keeps_weights(weights)
    most = int(machine.own_l2 * (0.25 if resident else 0.6)) // tile_bytes
    most = min(max(most // rows, 3) * rows, _MOST_BLOCK_TILES)
    by_channels = tiles < 3 * rows * min(profile.cores, 2 if resident else profile.cores)
    floods = weights > 2 * machine.last_level
    for size, split in ((most, by_channels), (most, not by_channels), (2 * most, by_channels)):
        blocks = divide_up(tiles, size)
        traffic = machine.weight_traffic(weights, blocks)
        traffic += machine.activation_traffic(layer.node.input(0).nbytes, layer.node.output.nbytes)
        block = divide_up(tiles, blocks)
        choice = direct.blocked_choice(ALGORITHM, block, split, profile.prefetch_bytes)
        seconds = machine.seconds(work / int16.lanes, traffic)
        yield Candidate(choice, seconds * _FLOODING_COST if floods else seconds, traffic)


def kernel(builder: Builder, layer: Layer, operands: Operands, choice: Choice) -> Kernel:
    int16, filters = microkernels(layer.profile).int16, Filters.of(layer.node)
    centred = filters.values - filters.zero_points.astype(np.int16).reshape(-1, 1, 1, 1)
    is_exact = _OPERAND_OFFSET * np.abs(centred).sum(axis=(1, 2, 3)).max() < _EXACT_BELOW
    fallback = direct.gemm_plan(layer, 4 * layer.microkernel.tile_rows)

    def packed() -> Array:
        transformed = _panels(centred, int16).view(np.int8)
        if is_exact:
            return transformed
        plain = layer.microkernel.pack(direct.matrices_of(layer), fallback.vectors).ravel()
        return np.pad(plain, (0, transformed.size - plain.size))

    builder.require(int16.assertion)
    flag = builder.weight(f"{layer.name}:is_transformed", np.array([is_exact], np.uint8))
    after = epilogue(builder, layer, operands, 1, _OPERAND_OFFSET if is_exact else None)
    zeros = padding(builder, layer, layer.input_channels)
    packing = f"{ALGORITHM}, {int16.packing(int16.tile_vectors)}"
    packing += f", or {layer.microkernel.packing(fallback.vectors)}"
    name = f"{layer.name}:weights"
    values = builder.weight(name, packed, sources=sources_of(layer), packing=packing)
    conv, fallback_scratch = direct.parameters(
        builder, fallback, operands, choice, fallback.parameters(builder, values), after
    )

    block = min(int(choice["block"]), tile_count(layer, (4, 4)))
    tile_bytes = _spread(2 * align(layer.input_channels, int16.depth_unit))
    position_bytes = _spread(block * tile_bytes)
    channels = int16.tile_vectors * int16.lanes
    scratch = pointer_table_bytes(2 * block) + _POSITIONS * (block * 4 * channels + position_bytes)
    op = IntegerWinograd(
        direct=replace(conv, padding=zeros),
        is_transformed=flag,
        block_tiles=block,
        tile_pitch=tile_bytes // 2,
        position_pitch=position_bytes // 2,
    )
    description = f"Winograd F(4x4,3x3) {int16.tile_rows}x{channels}, "
    description += direct.describe_blocking(block, choice)
    return Kernel(op, description, layer.format, max(scratch, fallback_scratch))


def _spread(size: int) -> int:
    """Long rows take an odd number of cache lines, so that neighbours do not share a set."""
    return size if size <= CACHE_LINE else odd_lines(size)


def _panels(centred: Array, int16: Microkernel) -> Array:
    """[output][input][3][3], transformed, with all the positions of each panel in turn."""
    outputs, inputs = centred.shape[:2]
    # Floats hold these small integers exactly, and multiply faster.
    both_axes = np.kron(_TRANSFORM, _TRANSFORM).astype(np.float32)
    values = (both_axes @ centred.reshape(-1, 9).T).astype(np.int16).reshape(-1, outputs, inputs)
    width = int16.tile_vectors * int16.lanes
    panels = (values[:, first : first + width] for first in range(0, outputs, width))
    return np.concatenate([int16.pack(panel, int16.tile_vectors).ravel() for panel in panels])
