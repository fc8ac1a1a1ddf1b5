"""Winograd convolution of floats: the planner's side of conv/winograd.h."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgeinfer.generator.graph import FLOAT, HALF, Array
from edgeinfer.generator.options import Choice
from edgeinfer.generator.plan.arena import allocate
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.direct import describe_blocking
from edgeinfer.generator.plan.conv.epilogue import epilogue, padding
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Candidate, Machine
from edgeinfer.generator.plan.conv.operands import Kernel, Operands, spread_pitch
from edgeinfer.generator.plan.conv.parameters import WinogradConv
from edgeinfer.generator.plan.conv.weights import GemmPlan, filters_of, pointer_table_bytes
from edgeinfer.generator.plan.sizes import CACHE_LINE, align, divide_up

# Outputs of a tile, down and across.
TILES = {"winograd-2x2": (2, 2), "winograd-2x4": (2, 4), "winograd-4x4": (4, 4)}
# By outputs along an axis, as in winograd_transforms.h. Infinity is the last point of each.
POINTS = {2: (0.0, 1.0, -1.0), 4: (0.0, 2**0.5, -(2**0.5), 0.5**0.5, -(0.5**0.5))}
_STRIDED_POINTS = {2: (0.0, 1.0), 4: (0.0, 1.0, -1.0, 0.5)}
# winograd.h's kWinogradSpares.
SPARE_PLANES = 16
# What transforming one vector at one position costs, loads and stores included, in multiply-adds.
_TRANSFORM_COST = 9
_MOST_BLOCK_TILES = 256


def applies(layer: Layer) -> bool:
    window = layer.window
    plain = (window.kernel, window.dilations) == ((3, 3), (1, 1)) and layer.shortcut is None
    wide = min(layer.input_channels, layer.output_channels) >= max(layer.profile.lanes, 8)
    one_type = layer.node.input(0).dtype == layer.node.output.dtype in (FLOAT, HALF)
    return plain and window.strides in ((1, 1), (2, 2)) and wide and one_type


def candidates(layer: Layer, machine: Machine) -> Iterator[Candidate]:
    """For each tile the model's blocking, then another that `tune` may try."""
    for algorithm, tile in TILES.items():
        if layer.window.strides[0] == 1 or tile[0] == tile[1]:
            yield from _blockings(_accurate_enough(layer, tile), machine, algorithm)


def _accurate_enough(layer: Layer, tile: tuple[int, int]) -> Layer:
    """F(4x4) amplifies the rounding of half sums to 52 dB, too much for a network of them."""
    if layer.format is Format.HALF and tile == (4, 4):
        return replace(layer, format=Format.HALF_WEIGHTS)
    return layer


def _gemm_plan(layer: Layer, block: int) -> GemmPlan:
    packs_inputs = layer.element_bytes != layer.microkernel.operand_bytes
    depth = layer.input_channels // layer.groups
    return GemmPlan(layer, block, depth, layer.panel_vectors, packs_inputs)


def _blockings(layer: Layer, machine: Machine, algorithm: str) -> Iterator[Candidate]:
    profile, microkernel, tile = layer.profile, layer.microkernel, TILES[algorithm]
    inputs, outputs = layer.input_channels, layer.output_channels
    positions = _positions(layer, tile)
    tiles = tile_count(layer, tile)
    products = inputs * align(outputs // layer.groups, microkernel.lanes)
    size = (tile[0] + 2) * (tile[1] + 2) * products * microkernel.weight_bytes
    tile_bytes = (positions + 1) * _tile_pitch(layer) * layer.element_bytes
    transforms = _TRANSFORM_COST * (inputs + outputs) / _vector_elements(layer)

    resident = size <= machine.l2 * 0.6
    own_room = machine.own_l2 * (0.3 if resident else 0.6)
    own = (max(int(own_room) // tile_bytes, 2 * profile.tile_pixels), "tiles")
    shared = (max(int(machine.l2 * 0.7) // tile_bytes, 4 * profile.tile_pixels), "positions")
    plenty = tiles >= profile.cores * 2 * profile.tile_pixels
    # Blocks of their own spare the threads each other's data, but each reads all the weights.
    apart = plenty and size <= machine.last_level * 0.6
    # A block's planes and pixels must not push the weights out to DRAM.
    passing = tile_bytes + (layer.node.input(0).nbytes + layer.node.output.nbytes) // tiles
    beside = int(machine.last_level * 0.85 - size) // passing
    for most, split in (own, shared) if apart else (shared, own):
        if profile.tile_pixels <= beside < min(most, tiles):
            most = beside - beside % profile.tile_pixels
        blocks = divide_up(tiles, min(most, _MOST_BLOCK_TILES))
        block = divide_up(tiles, blocks)
        traffic = machine.weight_traffic(size, blocks)
        traffic += machine.activation_traffic(layer.node.input(0).nbytes, layer.node.output.nbytes)
        if size + block * tile_bytes > machine.last_level:
            # The passing weights push the planes out: they are fetched to be written, then
            # written back and read again both as inputs and as sums.
            traffic += 5 * tiles * tile_bytes
        factor = _gemm_plan(layer, block).conversion_cost()
        work = tiles * positions * (products / microkernel.lanes * factor + transforms)
        choice: Choice = {
            "algorithm": algorithm,
            "block": block,
            "split": split,
            "prefetch": profile.prefetch_bytes,
        }
        yield Candidate(choice, machine.seconds(work, traffic), traffic)


def kernel(builder: Builder, layer: Layer, operands: Operands, choice: Choice) -> Kernel:
    tile, stride = TILES[str(choice["algorithm"])], layer.window.strides[0]
    layer, size = _accurate_enough(layer, tile), layer.element_bytes
    block = min(int(choice["block"]), tile_count(layer, tile))
    gemm, positions = _gemm_plan(layer, block), _positions(layer, tile)
    tile_pitch = _tile_pitch(layer)
    plane_pitch = spread_pitch(block * tile_pitch, size)

    after = epilogue(builder, layer, operands)
    zeros = padding(builder, layer, max(layer.input_channels, layer.output_channels))
    weights, scales = gemm.store(
        builder,
        lambda: transform_weights(filters_of(layer), tile, stride),
        f"{choice['algorithm']} of stride {stride}",
    )
    scratch = pointer_table_bytes(block) + align(gemm.staging_bytes, CACHE_LINE) + tile_pitch * size
    planes = None
    if choice["split"] == "positions":
        shape = (positions + SPARE_PLANES, plane_pitch)
        planes = allocate(f"{layer.name}:planes", shape, operands.input.dtype)
    else:
        scratch += (positions + 1) * plane_pitch * size
    op = WinogradConv(
        input=operands.input,
        output=operands.output,
        window=layer.window,
        groups=layer.groups,
        tile_height=tile[0],
        tile_width=tile[1],
        weights=weights,
        padding=zeros,
        epilogue=replace(after, scales=scales),
        block_tiles=block,
        tile_pitch=tile_pitch,
        plane_pitch=plane_pitch,
        shares_planes=planes is not None,
        shared_planes=planes,
        prefetch_bytes=int(choice["prefetch"]),
    )
    whole_vectors = layer.output_channels % _vector_elements(layer) == 0
    return Kernel(
        op,
        f"Winograd F({tile[0]}x{tile[1]},3x3) {gemm.tile}, {describe_blocking(block, choice)}",
        layer.format,
        scratch_bytes=scratch,
        temporaries=(planes,) if planes else (),
        may_overwrite_residual=whole_vectors and not layer.op.residual_last,
    )


def transform_weights(filters: Array, tile: tuple[int, int], stride: int) -> Array:
    """[group][output][3][3][input] to [position and group][output][input], in float64."""
    transform = np.kron(*(_axis_transform(outputs, stride) for outputs in tile))
    _, outputs, _, _, inputs = filters.shape
    taps = np.moveaxis(filters, (2, 3), (0, 1)).astype(np.float64, order="C").reshape(9, -1)
    return (transform @ taps).astype(np.float32).reshape(-1, outputs, inputs)


def evaluation(points: tuple[float, ...], taps: int) -> Array:
    """Evaluates a filter at each point and at infinity, scaled as Lagrange interpolation needs."""
    scales = [math.prod(p - other for other in points if other != p) for p in points]
    finite = np.vander(points, taps, increasing=True) / np.array(scales)[:, None]
    return np.vstack([finite, np.eye(taps)[-1]])


def tile_count(layer: Layer, tile: tuple[int, int]) -> int:
    batch, _, height, width = layer.output_shape
    return batch * divide_up(height, tile[0]) * divide_up(width, tile[1])


def _axis_transform(outputs: int, stride: int) -> Array:
    if stride == 1:
        return evaluation(POINTS[outputs], taps=3)
    outer_taps = np.insert(evaluation(_STRIDED_POINTS[outputs], taps=2), 1, 0.0, axis=1)
    return np.vstack([outer_taps, [0.0, 1.0, 0.0]])


def _positions(layer: Layer, tile: tuple[int, int]) -> int:
    return math.prod((outputs - 1) * layer.window.strides[0] + 3 for outputs in tile)


def _vector_elements(layer: Layer) -> int:
    return layer.profile.lanes * 4 // layer.element_bytes


def _tile_pitch(layer: Layer) -> int:
    channels, size = max(layer.input_channels, layer.output_channels), layer.element_bytes
    return spread_pitch(channels, size) if channels * size >= 512 else align(channels, 16)
