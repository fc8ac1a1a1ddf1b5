"""A 7-row window of stride 2 over few channels: the planner's side of stem.h.

Its weights are few, and fp32 at any precision.
"""

from collections.abc import Iterator

import numpy as np

from edgeinfer.generator.ops import bias_of
from edgeinfer.generator.options import Choice
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import direct, packing
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Candidate, Machine
from edgeinfer.generator.plan.conv.operands import (
    Kernel,
    Operands,
    channel_pitch,
    epilogue_fields,
    window_fields,
)
from edgeinfer.generator.plan.conv.winograd import POINTS, evaluation
from edgeinfer.generator.plan.sizes import CACHE_LINE, FLOAT_BYTES, align, divide_up
from edgeinfer.generator.program import Op

ALGORITHM = "winograd-3x1"
ROWS = 3
_PLANES = 6
# The transform of one vector of outputs, in multiply-adds.
_TRANSFORM_COST = 12


def applies(layer: Layer, lanes: int) -> bool:
    window = layer.window
    shaped = (window.kernel[0], window.strides[0], window.dilations[0]) == (7, 2, 1)
    wide = layer.output_channels >= lanes
    return shaped and wide and direct.copies_input(layer) and layer.residual is None


def candidates(layer: Layer, machine: Machine) -> Iterator[Candidate]:
    profile = machine.profile
    batch, channels, height, width = layer.output_shape
    vectors = batch * align(height, ROWS) * width * divide_up(channels, profile.lanes)
    work = vectors * (layer.depth * 11 / 21 + _TRANSFORM_COST)
    traffic = direct.weight_bytes(Layer(layer.node), machine) * 11 // 7
    traffic += machine.activation_traffic(layer.node.input(0).nbytes, layer.node.output.nbytes)
    for tiles in (8, 4, 20):
        block = divide_up(width, divide_up(width, tiles * profile.tile_pixels + 8))
        choice: Choice = {"algorithm": ALGORITHM, "block": block}
        yield Candidate(choice, machine.seconds(work, traffic), traffic)


def kernel(builder: Builder, layer: Layer, operands: Operands, choice: Choice) -> Kernel:
    profile, name = builder.profile, layer.node.name
    block = min(int(choice["block"]), layer.output_shape[3])
    rows = packing.grouped_weights(layer, 1).reshape(layer.output_channels, 7, -1)
    transform = evaluation(POINTS[4], taps=4)
    even = np.einsum("pt,otk->pok", transform, rows[:, 0::2])
    odd = np.einsum("pt,otk->pok", transform[:-1, :3], rows[:, 1::2])
    both = np.concatenate([even[:-1], odd], axis=2)
    parts = [packing.panels(matrices, profile).ravel() for matrices in (both, even[-1:])]

    fields = window_fields(layer, operands)
    fields["input_channel_pitch"] = channel_pitch(operands.input)
    fields["bias"] = builder.weight(f"{name}:bias", bias_of(layer.node))
    fields["weights"] = builder.weight(f"{name}:weights", np.concatenate(parts))
    fields |= epilogue_fields(layer, operands)
    fields["block_pixels"] = block

    columns = (block - 1) * layer.window.strides[1] + layer.window.kernel[1]
    planes = _PLANES * align(block * layer.output_channels * FLOAT_BYTES, CACHE_LINE)
    copies = 2 * _PLANES * align(columns * layer.input_channels * FLOAT_BYTES, CACHE_LINE)
    return Kernel(
        Op("StemConv", "ei/conv/stem.h", fields),
        f"Winograd F(3x1) {profile.tile_pixels}x{profile.tile_channels}, block {block}",
        scratch_bytes=align(3 * block * 8, CACHE_LINE) + planes + copies,
    )
