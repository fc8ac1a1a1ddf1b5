"""Operators that write values at indices along one axis."""

import math

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.gather import indexed_operands, require_in_range
from edgeinfer.generator.frontend.readers.operands import apply, choice, counting, integers, reshape
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.frontend.readers.window import per_axis, read_sweep
from edgeinfer.generator.graph import BOOL, INT32, Shape, Tensor, format_shape
from edgeinfer.generator.ops import Function
from edgeinfer.generator.ops.rules import with_lengths

LIMITS = "An update whose index is out of range at run time is dropped."


def read_merge(source: Source) -> ops.Merge:
    merge: ops.Merge = choice(source, "reduction", ("none", "add", "mul", "max", "min"))
    return "max" if merge == "add" and source.input(0).dtype == BOOL else merge


def require_shape(tensor: Tensor, role: str, shape: Shape) -> None:
    if tensor.shape != shape:
        raise Refusal(
            f"expected {role} of shape {format_shape(shape)}, got {format_shape(tensor.shape)}"
        )


@reads("Scatter", "ScatterElements", limits=LIMITS)
def read_scatter_elements(source: Source) -> Tensor:
    (x, indices, axis), updates = indexed_operands(source, elementwise=True), source.input(2)
    require_shape(updates, "updates", indices.shape)
    scatter = ops.Scatter(axis, read_merge(source))
    return source.emit(scatter, [x, indices, updates], x.shape) if updates.size else x


@reads("TensorScatter", limits=LIMITS)
def read_tensor_scatter(source: Source) -> Tensor:
    cache, update = source.input(0), source.input(1)
    rank = len(cache.shape)
    axis = source.axis(source.attribute("axis", -2), rank)
    if axis == 0 or len(update.shape) != rank:
        raise Refusal("expected a batch axis before the sequence's, in the cache and the update")
    count, length = update.shape[axis], cache.shape[axis]
    require_shape(update, "an update", with_lengths(cache.shape, {axis: min(count, length)}))
    wraps = choice(source, "mode", ("linear", "circular")) == "circular"
    indices = counting(source, count, axis, rank)
    if starts := source.optional(2):
        require_shape(starts, "write_indices", cache.shape[:1])
        starts = reshape(source, starts, starts.shape + (1,) * (rank - 1))
        indices = apply(source, Function.ADD, indices, starts)
    if wraps:
        indices = apply(source, Function.MOD, indices, length)
    if (known := source.folded(indices).value) is not None:
        require_in_range(known, length)
    scatter = ops.Scatter(axis)
    return source.emit(scatter, [cache, indices, update], cache.shape) if update.size else cache


@reads("MaxUnpool", limits=f"Constant output shape. {LIMITS}")
def read_max_unpool(source: Source) -> Tensor:
    x, indices = source.input(0), source.input(1)
    rank = len(x.shape) - 2
    require_shape(indices, "indices", x.shape)
    kernel, strides = (per_axis(source, name, rank, 1) for name in ("kernel_shape", "strides"))
    pads = per_axis(source, "pads", 2 * rank, 0)
    shape = x.shape[:2] + tuple(
        (size - 1) * strides[axis] + kernel[axis] - pads[axis] - pads[rank + axis]
        for axis, size in enumerate(x.shape[2:])
    )
    if source.optional(2):
        shape = integers(source, 2, "output_shape")
    if len(shape) != len(x.shape) or min(shape) < 1:
        raise Refusal(f"expected {len(x.shape)} positive sizes for the result, got {list(shape)}")
    if indices.value is not None:
        require_in_range(indices.value, math.prod(shape))
    flat = [reshape(source, tensor, (x.size,)) for tensor in (indices, x)]
    y = source.emit(ops.Scatter(0), [source.literal([0], x.dtype), *flat], (math.prod(shape),))
    return reshape(source, y, shape)


@reads("Col2Im", limits="Constant image and block shapes.")
def read_col2im(source: Source) -> Tensor:
    x = source.input(0)
    sizes, block = integers(source, 1, "image_shape"), integers(source, 2, "block_shape")
    if len(x.shape) != 3 or len(sizes) != len(block) or min(sizes + block, default=0) < 1:
        raise Refusal(
            "expected batch x columns x blocks and as many positive image as block sizes, "
            f"got {format_shape(x.shape)}, {list(sizes)} and {list(block)}"
        )
    sweep = read_sweep(source, sizes, block)
    taps, pixels, window = math.prod(block), math.prod(sizes), sweep.window
    batch, channels = x.shape[0], max(x.shape[1] // taps, 1)
    require_shape(x, "columns", (batch, channels * taps, math.prod(sweep.sizes)))
    source.reserve_table(max(taps * x.shape[2], pixels), 2)
    places = np.indices(block + sweep.sizes, sparse=True)
    index, inside = np.array(0), np.array(True)
    for axis, size in enumerate(sizes):
        tap, step = places[axis], places[len(sizes) + axis]
        place = tap * window.dilations[axis] + step * window.strides[axis] - window.pads[axis]
        index, inside = index * size + place, inside & (place >= 0) & (place < size)
    # What falls on the padding goes out of range, and is dropped.
    indices = source.literal(np.where(inside, index, pixels).reshape(1, -1), INT32)
    updates = reshape(source, x, (batch * channels, indices.size))
    scatter = ops.Scatter(1, "max" if x.dtype == BOOL else "add")
    inputs = [source.literal([[0]], x.dtype), indices, updates]
    y = source.emit(scatter, inputs, (batch * channels, pixels))
    return reshape(source, y, (batch, channels, *sizes))
