"""Puts weights in the order in which the kernels read them."""

import numpy as np

from edgeinfer.generator.graph import Array
from edgeinfer.generator.ops import inputs_of
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.profiles import Profile


def grouped_weights(layer: Layer, groups: int) -> Array:
    """[group][output][ky][kx][input], with the layer's groups merged into `groups`."""
    merged = layer.groups // groups
    outputs = layer.output_channels // layer.groups
    inputs = layer.input_channels // layer.groups
    kernel = layer.window.kernel
    source = inputs_of(layer.node).weights.data.reshape(groups, merged, outputs, inputs, *kernel)
    source = np.moveaxis(source, 3, -1)
    if merged == 1:
        return source[:, 0]
    blocks = np.zeros((groups, merged, outputs, *kernel, merged, inputs), np.float32)
    for index in range(merged):
        blocks[:, index, ..., index, :] = source[:, index]
    return blocks.reshape(groups, merged * outputs, *kernel, merged * inputs)


def pad_to_vectors(values: Array, lanes: int) -> Array:
    """Pads the second axis."""
    missing = -values.shape[1] % lanes
    padding = [(0, missing if axis == 1 else 0) for axis in range(values.ndim)]
    return np.pad(values, padding) if missing else values


def panels(matrices: Array, profile: Profile, form: Format = Format.FLOAT) -> Array:
    """[matrix][channel][depth] as product.h's panels, one matrix after another."""
    matrices = pad_to_vectors(matrices, form.lanes(profile))
    width = form.tile_channels(profile)
    count, channels, depth = matrices.shape
    packed = np.empty((count, channels * depth), f"float{8 * form.weight_bytes}")
    for first in range(0, channels, width):
        panel = matrices[:, first : first + width].transpose(0, 2, 1)
        packed[:, first * depth : (first + panel.shape[2]) * depth] = panel.reshape(count, -1)
    return packed
