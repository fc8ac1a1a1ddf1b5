"""Depthwise convolution and max pooling, which leave the planner nothing to choose."""

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import requantisation
from edgeinfer.generator.plan.conv.epilogue import after_sums, epilogue, padding, with_bound
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Machine
from edgeinfer.generator.plan.conv.operands import Kernel, Operands
from edgeinfer.generator.plan.conv.parameters import DepthwiseConv, IntegerDepthwise, MaxPool2d
from edgeinfer.generator.plan.conv.weights import as_stored
from edgeinfer.generator.plan.sizes import divide_up

# Fewer would not repay loading a vector's weights.
_LEAST_COLUMNS = 8


def kernel(builder: Builder, layer: Layer, operands: Operands) -> Kernel:
    if layer.is_pool:
        pool = MaxPool2d(
            input=operands.input,
            output=operands.output,
            window=layer.window,
            is_signed=layer.input_is_signed,
        )
        return Kernel(pool, "max pool", layer.format)
    if layer.op.encodings:
        return _integer_depthwise(builder, layer, operands, layer.op.encodings.input)
    return _depthwise(builder, layer, operands)


def _depthwise(builder: Builder, layer: Layer, operands: Operands) -> Kernel:
    lanes, channels = layer.microkernel.lanes, layer.output_channels
    rows = np.vstack([ops.bias_of(layer.node), layer.inputs.weights.data.reshape(channels, -1).T])
    rows = np.pad(as_stored(layer, rows), [(0, 0), (0, max(lanes - channels, 0))])
    # As for_vectors() has them: the last vector overlaps its neighbour.
    firsts = [min(first, rows.shape[1] - lanes) for first in range(0, channels, lanes)]
    packed = np.stack([rows[:, first : first + lanes] for first in firsts])
    op = DepthwiseConv(
        input=operands.input,
        output=operands.output,
        window=layer.window,
        padding=padding(builder, layer, channels),
        weights=builder.weight(f"{layer.name}:weights", packed),
        epilogue=with_bound(builder, layer, after_sums(layer, operands)),
    )
    return Kernel(op, "depthwise", layer.format)


def _integer_depthwise(
    builder: Builder, layer: Layer, operands: Operands, source: ops.Encoding
) -> Kernel:
    microkernel, filters = layer.microkernel, requantisation.Filters.of(layer.node)
    lanes, group = microkernel.lanes, microkernel.group
    channels, window = layer.output_channels, layer.window
    rows, columns = window.kernel
    bands = divide_up(rows, group)
    padded = np.pad(filters.values[:, 0], [(0, -channels % lanes), (0, -rows % group), (0, 0)])
    packed = padded.reshape(-1, lanes, bands, group, columns).transpose(0, 2, 4, 1, 3)

    column_bytes = 4 * bands * channels
    width, stride = layer.output_shape[3], window.strides[1]
    most = max(Machine(layer.profile).l1 // 2 // (column_bytes * stride), _LEAST_COLUMNS)
    block = divide_up(width, divide_up(width, most))
    reach = (block - 1) * stride + (columns - 1) * window.dilations[1] + 1
    op = IntegerDepthwise(
        input=operands.input,
        input_encoding=requantisation.encoding(builder, f"{layer.name}:input", source),
        output=operands.output,
        window=window,
        epilogue=epilogue(builder, layer, operands),
        weights=builder.weight(
            f"{layer.name}:weights", packed.astype(f"i{microkernel.operand_bytes}")
        ),
        block_columns=block,
    )
    scratch = reach * column_bytes + 4 * 4 * lanes
    return Kernel(op, f"depthwise {microkernel.instruction}", layer.format, scratch)
