"""Depthwise convolution and max pooling, which leave the planner nothing to choose."""

import numpy as np

from edgeinfer.generator.ops import bias_of, inputs_of
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import packing
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.operands import (
    Kernel,
    Operands,
    epilogue_fields,
    window_fields,
    zeros,
)
from edgeinfer.generator.program import Op


def kernel(builder: Builder, layer: Layer, operands: Operands) -> Kernel:
    fields = window_fields(layer, operands)
    if layer.is_pool:
        return Kernel(Op("MaxPool2d", "ei/conv/max_pool.h", fields), "max pool")

    lanes, channels = builder.profile.lanes, layer.output_channels
    taps = inputs_of(layer.node).weights.data.reshape(channels, -1).T
    rows = np.vstack([bias_of(layer.node), taps])
    if channels < lanes:
        rows = packing.pad_to_vectors(rows, lanes)
    # As image.h's for_vectors: the last vector overlaps its neighbour.
    firsts = [min(first, rows.shape[1] - lanes) for first in range(0, channels, lanes)]
    packed = np.stack([rows[:, first : first + lanes] for first in firsts])
    fields["zeros"] = zeros(builder, layer, channels)
    fields["weights"] = builder.weight(f"{layer.node.name}:weights", packed)
    fields |= epilogue_fields(layer, operands)
    return Kernel(Op("DepthwiseConv", "ei/conv/depthwise.h", fields), "depthwise")
