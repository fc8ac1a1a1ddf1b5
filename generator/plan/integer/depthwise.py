"""The planner's side of integer/depthwise.h."""

import numpy as np

from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.machine import Machine
from edgeinfer.generator.plan.conv.operands import Kernel
from edgeinfer.generator.plan.integer.multiplier import Multiplier
from edgeinfer.generator.plan.integer.numbers import Filters, scaling_fields
from edgeinfer.generator.plan.integer.operands import Product
from edgeinfer.generator.plan.sizes import divide_up
from edgeinfer.generator.program import Argument, Op

# Fewer would not repay loading a vector's weights.
_LEAST_COLUMNS = 8


def kernel(builder: Builder, product: Product) -> Kernel:
    node, layer = product.node, product.layer
    multiplier, filters = Multiplier.of(builder.profile), Filters.of(layer.node)
    lanes, group = multiplier.lanes, multiplier.group
    channels, window = layer.output_channels, layer.window
    rows, columns = window.kernel
    bands = divide_up(rows, group)
    padded = np.pad(filters.values[:, 0], [(0, -channels % lanes), (0, -rows % group), (0, 0)])
    packed = padded.reshape(-1, lanes, bands, group, columns).transpose(0, 2, 4, 1, 3)

    column_bytes = 4 * bands * channels
    width, stride = layer.output_shape[3], window.strides[1]
    most = max(Machine(builder.profile).l1 // 2 // (column_bytes * stride), _LEAST_COLUMNS)
    block = divide_up(width, divide_up(width, most))
    reach = (block - 1) * stride + (columns - 1) * window.dilations[1] + 1
    fields: dict[str, Argument] = {
        **product.fields,
        **scaling_fields(builder, node, filters, multiplier.operand_offset),
        "weights": builder.weight(
            f"{node.name}:weights", packed.astype(f"i{multiplier.operand_bytes}")
        ),
        "block_columns": block,
    }
    return Kernel(
        Op("IntegerDepthwise", "ei/integer/depthwise.h", fields),
        f"int8 depthwise {multiplier.name}",
        scratch_bytes=reach * column_bytes + 4 * 4 * lanes,
    )
