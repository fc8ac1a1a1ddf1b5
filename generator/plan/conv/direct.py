"""Direct convolution and dense layers, at any precision: the planner's side of direct.h."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Array
from edgeinfer.generator.options import Choice
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.epilogue import epilogue, padding, with_bound
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Candidate, Machine
from edgeinfer.generator.plan.conv.operands import Kernel, Operands
from edgeinfer.generator.plan.conv.parameters import DirectConv, Epilogue, PackedWeights
from edgeinfer.generator.plan.conv.weights import GemmPlan, filters_of, pointer_table_bytes
from edgeinfer.generator.plan.sizes import CACHE_LINE, align, divide_up
from edgeinfer.generator.symbolic import greatest, least

ALGORITHM = "direct"
# With fewer channels a tap is too short a run to repay its pointer.
_FEW_CHANNELS = 8
_MOST_BLOCK_TILES = 64


def copies_input(layer: Layer) -> bool:
    """Such a layer reads its input with any strides."""
    narrow = layer.input_channels < _FEW_CHANNELS and layer.model_groups == 1
    return narrow and layer.window.kernel[1] > 1 and layer.window.dilations[1] == 1


def weight_bytes(layer: Layer) -> int:
    microkernel = layer.microkernel
    outputs = layer.groups * align(layer.output_channels // layer.groups, microkernel.lanes)
    return outputs * layer.depth * microkernel.weight_bytes


def candidates(layer: Layer, machine: Machine) -> Iterator[Candidate]:
    profile, microkernel, window = layer.profile, layer.microkernel, layer.window
    size, packs = weight_bytes(layer), _packs_inputs(layer)
    fresh_taps = min(window.kernel[0], window.strides[0]) * min(window.kernel[1], window.strides[1])
    pixel_bytes = (
        layer.input_channels * fresh_taps + layer.shortcut_channels
    ) * layer.element_bytes
    tile_rows = microkernel.rows_for(layer.panel_vectors)
    all_tiles = divide_up(layer.pixels, tile_rows)
    # Packed inputs are each thread's own copy of every tap.
    held_bytes = layer.depth * microkernel.operand_bytes if packs else pixel_bytes
    tile_bytes = held_bytes * tile_rows

    if machine.keeps_weights(size):
        # The weights stay in L2 while small blocks of pixels pass through L1.
        tiles = min(max(machine.l1 // 2 // tile_bytes, 4), 16)
        if gemm_plan(layer, layer.pixels).stages_weights:
            # Each block widens all the weights again.
            tiles = 16
        if copies_input(layer) and not packs:
            # Several rows at a time, since neighbouring rows copy much of the same input.
            row_tiles = divide_up(layer.output_shape[3], tile_rows)
            tiles = min(max(4 * row_tiles, tiles), _MOST_BLOCK_TILES)
        by_channels = layer.pixels < _few_pixels(layer)
    else:
        # A block of pixels stays in L2 while all the weights pass by.
        room = (machine.own_l2 if packs else machine.l2) * 0.45
        tiles = min(max(int(room) // tile_bytes, 4), _MOST_BLOCK_TILES)
        by_channels = profile.l2_shared or size > layer.pixels * held_bytes

    def candidate(tiles: int, by_channels: bool, prefetch: int, vectors: int) -> Candidate:
        blocks = divide_up(all_tiles, max(tiles, 1))
        traffic = machine.weight_traffic(size, blocks)
        traffic += machine.activation_traffic(layer.pixels * pixel_bytes, layer.node.output.nbytes)
        block = divide_up(all_tiles, blocks) * tile_rows
        operations = layer.pixels * size / microkernel.weight_bytes / microkernel.lanes
        operations *= gemm_plan(layer, block).conversion_cost() / microkernel.rate
        choice = {**blocked_choice(ALGORITHM, block, by_channels, prefetch), "vectors": vectors}
        return Candidate(choice, machine.seconds(operations, traffic), traffic)

    # The model's choice, then others that it cannot tell from it but `tune` can.
    prefetch, vectors = profile.prefetch_bytes, layer.panel_vectors
    yield candidate(tiles, by_channels, prefetch, vectors)
    yield candidate(tiles, not by_channels, prefetch, vectors)
    yield candidate(min(tiles * 3, 4 * _MOST_BLOCK_TILES), by_channels, prefetch, vectors)
    yield candidate(tiles // 2, by_channels, prefetch, vectors)
    yield candidate(tiles, by_channels, 0 if prefetch else 1024, vectors)
    if microkernel.rows_for(max(vectors - 1, 1)) > tile_rows:
        yield candidate(tiles, by_channels, prefetch, vectors - 1)


def blocked_choice(algorithm: str, block: int, by_channels: bool, prefetch: int) -> Choice:
    split = "channels" if by_channels else "pixels"
    return {"algorithm": algorithm, "block": block, "split": split, "prefetch": prefetch}


def describe_blocking(block: int, choice: Choice) -> str:
    return f"block {block}, split {choice['split']}, prefetch {choice['prefetch']}"


def gemm_plan(layer: Layer, block: int, vectors: int = 0) -> GemmPlan:
    vectors = min(vectors or layer.panel_vectors, layer.microkernel.tile_vectors)
    block = align(min(block, layer.pixels), layer.microkernel.rows_for(vectors))
    return GemmPlan(layer, block, layer.depth, vectors, _packs_inputs(layer))


def matrices_of(layer: Layer) -> Array:
    """[group][output][ky, kx and input, then the shortcut's channels]."""
    matrices = filters_of(layer)
    matrices = matrices.reshape(*matrices.shape[:2], -1)
    if extra := layer.inputs.shortcut_weights:
        matrices = np.concatenate([matrices, extra.data.reshape(1, len(extra.data), -1)], axis=2)
    return matrices


def kernel(builder: Builder, layer: Layer, operands: Operands, choice: Choice) -> Kernel:
    gemm = gemm_plan(layer, int(choice["block"]), int(choice["vectors"]))
    after = with_bound(builder, layer, epilogue(builder, layer, operands, layer.groups))
    weights, scales = gemm.store(builder, lambda: matrices_of(layer), ALGORITHM)
    after = replace(after, scales=scales or after.scales)
    op, scratch = parameters(builder, gemm, operands, choice, weights, after)
    return Kernel(
        op,
        f"{'dense' if layer.is_dense else 'direct'} {gemm.tile}, "
        + describe_blocking(gemm.block, choice),
        layer.format,
        scratch_bytes=scratch,
        may_overwrite_residual=not layer.op.residual_last,
    )


def parameters(
    builder: Builder,
    gemm: GemmPlan,
    operands: Operands,
    choice: Choice,
    weights: PackedWeights,
    after: Epilogue,
) -> tuple[DirectConv, int]:
    """The kernel's parameters, and its scratch."""
    layer, op, copies = gemm.layer, gemm.layer.node.op, copies_input(gemm.layer)
    makes_padding = _reads_padding(layer) and layer.is_dynamic
    stores_padding = _reads_padding(layer) and not layer.is_dynamic
    direct = DirectConv(
        input=operands.input,
        input_is_signed=layer.input_is_signed,
        output=operands.output,
        window=layer.window,
        groups=layer.groups,
        copies_input=copies,
        input_channel_pitch=operands.input_channel_pitch if copies else 1,
        shortcut=operands.shortcut,
        shortcut_stride=op.shortcut_stride if isinstance(op, ops.Conv) else 1,
        weights=weights,
        padding=padding(builder, layer, layer.input_channels) if stores_padding else None,
        makes_padding=makes_padding,
        epilogue=after,
        block_pixels=gemm.block,
        split_channels=choice["split"] == "channels",
        few_pixels=_few_pixels(layer) if layer.node.output.varies else 0,
        prefetch_bytes=int(choice["prefetch"]),
        prefetches_pixels=bool(choice["prefetch"]) and _streams_pixels(layer, operands),
    )
    runs = (layer.window.kernel[0] if copies else layer.taps) + bool(operands.shortcut)
    scratch = pointer_table_bytes(gemm.block * (runs + 2)) + gemm.staging_bytes
    scratch += align(layer.input_channels, CACHE_LINE) * makes_padding
    return direct, scratch + (_copy_bytes(layer, gemm.block) if copies else 0)


def _few_pixels(layer: Layer) -> int:
    """With fewer, some core would have less than two tiles of its own."""
    return (2 * layer.profile.cores - 1) * layer.microkernel.rows_for(layer.panel_vectors) + 1


def _packs_inputs(layer: Layer) -> bool:
    """Whether the microkernel cannot read the input as it lies, or only in very short runs."""
    microkernel = layer.microkernel
    if layer.element_bytes != microkernel.operand_bytes:
        return True
    if layer.format is not Format.INT8:
        return False
    run = layer.input_channels // layer.groups
    run *= layer.window.kernel[1] if copies_input(layer) else 1
    is_short = layer.taps > 1 and run < _FEW_CHANNELS
    has_other_sign = 128 * layer.input_is_signed != microkernel.operand_offset
    return has_other_sign or is_short or run % microkernel.depth_unit != 0


def _streams_pixels(layer: Layer, operands: Operands) -> bool:
    """Whether it is the pixels that come from afar, each block right behind the last."""
    machine = Machine(layer.profile)
    packed = all(
        image.view and 0 < greatest(image.pixel_pitch) <= 2 * image.shape[1]
        for image in (operands.input, operands.output)
    )
    large = layer.node.input(0).nbytes + layer.node.output.nbytes > machine.l2
    pointwise = layer.taps == 1 and layer.window.strides == (1, 1) and layer.model_groups == 1
    return packed and large and pointwise and machine.keeps_weights(weight_bytes(layer))


def _reads_padding(layer: Layer) -> bool:
    window = layer.window
    may_overhang = layer.node.input(0).varies and not layer.is_dense
    return (
        may_overhang
        or any(window.pads)
        or any(
            (layer.output_shape[2 + axis] - 1) * window.strides[axis]
            + (window.kernel[axis] - 1) * window.dilations[axis]
            >= layer.input_shape[2 + axis]
            for axis in (0, 1)
        )
    )


def _copy_bytes(layer: Layer, block: int) -> int:
    """At the worst of the widths: a block of a narrow image has more rows."""
    width = layer.node.output.shape[3]
    widths = range(max(min(least(width), block), 1), min(greatest(width), block) + 1)
    return max(_copy_bytes_at(layer, block, each) for each in widths)


def _copy_bytes_at(layer: Layer, block: int, width: int) -> int:
    rows = 1 if width >= block else divide_up(block - 1, width) + 1
    input_rows = (rows - 1) * layer.window.strides[0] + layer.row_span
    input_columns = (min(width, block) - 1) * layer.window.strides[1] + layer.window.kernel[1]
    return align(
        input_rows * input_columns * layer.input_channels * layer.element_bytes, CACHE_LINE
    )
