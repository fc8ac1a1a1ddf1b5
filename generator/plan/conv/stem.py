"""A 7-row window of stride 2 over few channels: the planner's side of stem.h.

Its weights are few, and fp32 at any precision of floats.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edgeinfer.generator.graph import FLOAT
from edgeinfer.generator.options import Choice
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import direct
from edgeinfer.generator.plan.conv.epilogue import epilogue
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Candidate, Machine
from edgeinfer.generator.plan.conv.operands import Kernel, Operands
from edgeinfer.generator.plan.conv.parameters import StemConv
from edgeinfer.generator.plan.conv.weights import GemmPlan, filters_of, pointer_table_bytes
from edgeinfer.generator.plan.conv.winograd import POINTS, evaluation
from edgeinfer.generator.plan.sizes import CACHE_LINE, FLOAT_BYTES, align, divide_up

ALGORITHM = "winograd-3x1"
ROWS = 3
_PLANES = 6
# The transform of one vector of outputs, in multiply-adds.
_TRANSFORM_COST = 12


def applies(layer: Layer) -> bool:
    window = layer.window
    shaped = (window.kernel[0], window.strides[0], window.dilations[0]) == (7, 2, 1)
    wide = layer.output_channels >= layer.profile.lanes
    floats = layer.node.input(0).dtype == layer.node.output.dtype == FLOAT
    return shaped and wide and floats and direct.copies_input(layer) and layer.residual is None


def candidates(layer: Layer, machine: Machine) -> Iterator[Candidate]:
    layer, profile = replace(layer, format=Format.FLOAT), layer.profile
    batch, channels, height, width = layer.output_shape
    vectors = batch * align(height, ROWS) * width * divide_up(channels, profile.lanes)
    work = vectors * (layer.depth * 11 / 21 + _TRANSFORM_COST)
    traffic = direct.weight_bytes(layer) * 11 // 7
    traffic += machine.activation_traffic(layer.node.input(0).nbytes, layer.node.output.nbytes)
    for tiles in (8, 4, 20):
        block = divide_up(width, divide_up(width, tiles * profile.tile_pixels + 8))
        choice: Choice = {"algorithm": ALGORITHM, "block": block}
        yield Candidate(choice, machine.seconds(work, traffic), traffic)


def kernel(builder: Builder, layer: Layer, operands: Operands, choice: Choice) -> Kernel:
    layer = replace(layer, format=Format.FLOAT)
    block = min(int(choice["block"]), layer.output_shape[3])
    gemm = GemmPlan(layer, block, layer.depth, layer.panel_vectors, packs_inputs=False)
    rows = filters_of(layer).reshape(layer.output_channels, 7, -1)
    transform = evaluation(POINTS[4], taps=4)
    even = np.einsum("pt,otk->pok", transform, rows[:, 0::2])
    odd = np.einsum("pt,otk->pok", transform[:-1, :3], rows[:, 1::2])
    both = np.concatenate([even[:-1], odd], axis=2)
    parts = [gemm.microkernel.pack(each, gemm.vectors).ravel() for each in (both, even[-1:])]

    after = epilogue(builder, layer, operands)
    packing = f"{ALGORITHM}, {gemm.microkernel.packing(gemm.vectors)}"
    values = builder.weight(f"{layer.name}:weights", np.concatenate(parts), packing=packing)
    op = StemConv(
        input=operands.input,
        input_channel_pitch=operands.input_channel_pitch,
        output=operands.output,
        window=layer.window,
        weights=gemm.parameters(builder, values),
        epilogue=after,
        block_pixels=block,
    )
    columns = (block - 1) * layer.window.strides[1] + layer.window.kernel[1]
    planes = _PLANES * align(block * layer.output_channels * FLOAT_BYTES, CACHE_LINE)
    copies = 2 * _PLANES * align(columns * layer.input_channels * FLOAT_BYTES, CACHE_LINE)
    scratch = pointer_table_bytes(3 * block) + planes + copies
    return Kernel(op, f"Winograd F(3x1) {gemm.tile}, block {block}", layer.format, scratch)
