"""Operations that only move elements: views wherever strides allow, and copies elsewhere."""

from dataclasses import replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node, Tensor, is_a
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import copy_op
from edgeinfer.generator.plan.placement import reshaped_order
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.symbolic import greatest
from edgeinfer.generator.view import Order, View, channels_last, dense_strides

_MOST_STEPS_AHEAD = 4
_ANY_STRIDES = (ops.Elementwise, ops.FusedElementwise, ops.Concat)
_KEEPS_LAYOUT = (ops.Elementwise, ops.FusedElementwise, ops.IntegerTable)


@lowers(ops.Concat)
def lower_concat(builder: Builder, node: Node[ops.Concat]) -> None:
    whole = _result(builder, node)
    builder.alias(node.output, whole)
    axis, start = node.op.axis, 0
    for part in node.operands:
        slot = whole.sliced(axis, start, part.shape[axis])
        start += part.shape[axis]
        if not builder.view(part).same_elements(slot):
            builder.copy(node, part, builder.view(part), slot)


def _result(builder: Builder, node: Node) -> View:
    y = node.output
    if known := builder.placement.reserved.get(y) or builder.destinations.get(y):
        return known
    largest = max(node.operands, key=lambda part: (part.value is None, part.nbytes))
    view = builder.view(largest)
    return builder.output(y, None if 0 in view.strides else view.order)


@lowers(ops.Interleave)
def lower_interleave(builder: Builder, node: Node[ops.Interleave]) -> None:
    x, y = node.input(0), node.output
    strides, groups = node.op.strides, node.op.groups
    x_view = builder.view(x)
    y_view = builder.output(y, channels_last(len(y.shape)), spread=True)
    # Both as (batch, group, phases..., channel, coarse pixels...).
    shape = (y.shape[0], groups, *strides, y.shape[1] // groups, *x.shape[2:])
    batch_step, channel_step, *pixel_steps = y_view.strides
    coarse_steps = (step * stride for step, stride in zip(pixel_steps, strides, strict=True))
    steps = (batch_step, channel_step * (y.shape[1] // groups), *pixel_steps, channel_step)
    target = replace(y_view, shape=shape, strides=(*steps, *coarse_steps))
    origin = x_view.reshaped(shape)
    assert origin is not None, "splitting an axis never takes a copy"
    builder.call(node, copy_op(origin, target), "interleave", [(x, x_view)], [(y, y_view)])


@lowers(ops.BitCast)
def lower_bit_cast(builder: Builder, node: Node[ops.BitCast]) -> None:
    x, y = node.input(0), node.output
    source = builder.view(x)
    target = builder.output(y, source.order)
    op = replace(copy_op(replace(source, dtype=y.dtype), target), source=source)
    builder.call(node, op, "copy", [(x, source)], [(y, target)])


@lowers(ops.Expand)
def lower_expand(builder: Builder, node: Node[ops.Expand]) -> None:
    source = builder.view(node.input(0))
    expanded = source.broadcast(node.output.shape)
    added = len(expanded.shape) - len(source.shape)
    alias_or_copy(builder, node, expanded, (*range(added), *(a + added for a in source.order)))


def alias_or_copy(builder: Builder, node: Node, view: View, order: tuple[int, ...]) -> None:
    """Strides of zero or less go only to readers that take any stride at full speed."""
    x, y = node.input(0), node.output
    readers = builder.links.readers[y]
    forwards = all(greatest(s) > 0 or n == 1 for n, s in zip(view.shape, view.strides, strict=True))
    if forwards or all(is_a(reader, *_ANY_STRIDES) for reader in readers):
        builder.alias(y, view)
    else:
        target = builder.output(y, order)
        builder.call(node, copy_op(view, target), "copy", [(x, builder.view(x))], [(y, target)])


@lowers(ops.Reshape)
def lower_reshape(builder: Builder, node: Node[ops.Reshape]) -> None:
    x, y = node.input(0), node.output
    source = builder.view(x)
    if view := source.reshaped(y.shape):
        builder.alias(y, view)
        return
    order = _order_of_copy(builder, source, y)
    target = builder.output(y, order)
    if target.reshaped(x.shape) is None:
        target = builder.output(y, order, dense=True)
    if target.reshaped(x.shape) is None:
        target = builder.output(y, dense=True)
    as_input = target.reshaped(x.shape)
    assert as_input is not None
    builder.call(node, copy_op(source, as_input), "copy", [(x, source)], [(y, target)])


def _order_of_copy(builder: Builder, source: View, y: Tensor) -> Order:
    """The layout that the readers need if one copy can give it, else one near the source's."""
    rank = len(y.shape)
    if y in builder.destinations:
        return tuple(range(rank))
    if rank == 4 and _is_read_as_image(builder, y):
        order = channels_last(rank)
        if View(source.buffer, y.dtype, y.shape, dense_strides(y.shape, order)).reshaped(
            source.shape
        ):
            return order
    if any(is_a(node, ops.Dense) and not node.op.encodings for node in builder.links.readers[y]):
        return tuple(range(rank))
    return reshaped_order(source.shape, source.order, y.shape)


def _is_read_as_image(builder: Builder, tensor: Tensor) -> bool:
    """By a layer that needs the channels last, even behind steps that keep their input's layout."""
    for _ in range(_MOST_STEPS_AHEAD):
        readers = builder.links.readers[tensor]
        if any(is_a(node, ops.ImageOperation) for node in readers):
            return True
        pointwise = (node for node in readers if is_a(node, *_KEEPS_LAYOUT))
        if (step := next(pointwise, None)) is None or step.output.shape != tensor.shape:
            break
        tensor = step.output
    return False


@lowers(ops.Slice)
def lower_slice(builder: Builder, node: Node[ops.Slice]) -> None:
    view = builder.view(node.input(0))
    for axis, length in enumerate(node.output.shape):
        view = view.sliced(axis, node.op.starts[axis], length, node.op.steps[axis])
    alias_or_copy(builder, node, view, view.order)


@lowers(ops.Transpose)
def lower_transpose(builder: Builder, node: Node[ops.Transpose]) -> None:
    builder.alias(node.output, builder.view(node.input(0)).transposed(node.op.perm))
