"""A layer's epilogue and padding, at any precision: the planner's side of epilogue.h."""

from dataclasses import replace

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Array
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import requantisation
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.operands import Operands
from edgeinfer.generator.plan.conv.parameters import Epilogue
from edgeinfer.generator.plan.conv.weights import as_stored, by_group
from edgeinfer.generator.view import View


def after_sums(layer: Layer, operands: Operands) -> Epilogue:
    """The activation and the residual, for a float kernel that has its bias elsewhere."""
    return Epilogue(
        activation=layer.op.activation,
        residual=operands.residual,
        residual_last=layer.op.residual_last,
    )


def with_bound(builder: Builder, layer: Layer, after: Epilogue) -> Epilogue:
    """For a kernel whose sums are the layer's own, and not those of a transform."""
    clips = layer.op.activation is not None and layer.op.activation.kind == "clip"
    if layer.format is not Format.HALF_TENSORS or not clips:
        return after
    flag = builder.weight(f"{layer.name}:bounded", np.array([layer.op.bounded], np.uint8))
    return replace(after, bounded=flag)


def epilogue(
    builder: Builder,
    layer: Layer,
    operands: Operands,
    groups: int = 1,
    operand_offset: int | None = None,
) -> Epilogue:
    """Arrays have each of `groups` padded to whole vectors.

    An int8 bias is for operands less `operand_offset`, which is by default the microkernel's.
    """
    name, microkernel, found = layer.name, layer.microkernel, after_sums(layer, operands)

    def by_channel(role: str, values: Array) -> View:
        return builder.weight(f"{name}:{role}", by_group(values, groups, microkernel.lanes))

    def with_scaling(scaling: requantisation.Scaling) -> Epilogue:
        builder.require(requantisation.operand_assertion(microkernel, layer.profile))
        return replace(
            found,
            bias=by_channel("bias", scaling.bias),
            scales=by_channel("scales", scaling.scales),
            offsets=by_channel("offsets", scaling.offsets),
            weight_zeros=by_channel("weight_zeros", scaling.weight_zeros),
            weight_traits=builder.weight(f"{name}:traits", scaling.weight_traits),
        )

    if layer.is_dynamic:
        found = with_scaling(requantisation.dynamic_scaling(layer.node))
        return replace(found, input_zero=operands.input_zero, input_scale=operands.input_scale)
    if layer.op.encodings is None:
        found = replace(found, bias=by_channel("bias", as_stored(layer, ops.bias_of(layer.node))))
        if layer.format is not Format.BYTE_WEIGHTS:
            return found
        filters = requantisation.Filters.of(layer.node)
        zeros = by_channel("weight_zeros", filters.zero_points + 128)
        return replace(found, scales=by_channel("scales", filters.scales), weight_zeros=zeros)

    offset = microkernel.operand_offset if operand_offset is None else operand_offset
    origin = requantisation.sum_origin(layer.profile)
    encodings, activation = layer.op.encodings, layer.op.activation
    # A clip can follow the rounding. Any other activation needs real values.
    activates = activation is not None and activation.kind != "clip"
    scaled = replace(encodings, result=None) if activates else encodings
    found = with_scaling(requantisation.scaling(layer.node, scaled, offset, origin))
    if (result := encodings.result) and activates:
        scale = builder.weight(f"{name}:output_scale", np.array([result.scale], np.float32))
        encoding = requantisation.encoding(builder, name, result)
        found = replace(found, encoding=encoding, output_scale=scale)
    elif result:
        encoding = requantisation.encoding(builder, name, result, activation)
        found = replace(found, activation=None, encoding=encoding)
    for follower, trace in zip(layer.op.followers, operands.traces, strict=True):
        if isinstance(follower.op, ops.IntegerTable):
            table = builder.weight(f"{name}:table", follower.op.table)
            found = replace(found, table=table, before_table=trace)
        else:
            addition = requantisation.addition(builder, layer.node, follower.op)
            found = replace(found, addition=addition, before_addition=trace)
    return replace(found, traced_channels=layer.output_channels * any(operands.traces))


def padding(builder: Builder, layer: Layer, count: int) -> View:
    """Elements of the input whose real value is zero."""
    zero = layer.op.encodings.input.zero_point if layer.op.encodings else 0
    values = np.full(count, zero, layer.node.input(0).dtype)
    return builder.weight(f"{layer.name}:padding", values)
