"""Operators that sample an image at places that depend on data."""

import math

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.cast import cast
from edgeinfer.generator.frontend.readers.conv import add_bias
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    choice,
    float_input,
    reshape,
    shaped_input,
    transpose,
)
from edgeinfer.generator.frontend.readers.scatter import require_shape
from edgeinfer.generator.frontend.readers.slice import take_ranges
from edgeinfer.generator.frontend.readers.source import BadValues, Refusal, Source, reads
from edgeinfer.generator.frontend.readers.window import (
    per_axis,
    read_filters,
    read_sweep,
    spatial_sizes,
)
from edgeinfer.generator.graph import FLOAT, INT64, Shape, Tensor, format_shape
from edgeinfer.generator.ops import Function

# kMaxRegionSamples in kernels/ei/ops/region_pool.h.
_MOST_SAMPLES = 4096
_LIMITS = "Float32. A box that is not finite, or whose image is out of range, gives NaN"


@reads("RoiAlign", limits=f"{_LIMITS}; so does one with bins over {_MOST_SAMPLES} samples wide.")
def read_roi_align(source: Source) -> Tensor:
    images = source.input(2)
    require_shape(images, "batch_indices", (images.size,))
    shift = choice(source, "coordinate_transformation_mode", ("half_pixel", "output_half_pixel"))
    samples = source.attribute("sampling_ratio", 0)
    if not 0 <= samples <= _MOST_SAMPLES:
        raise Refusal(f"expected a sampling_ratio from 0 to {_MOST_SAMPLES}, got {samples}")
    pool = ops.RegionPool(
        "average" if choice(source, "mode", ("avg", "max")) == "avg" else "max",
        source.attribute("spatial_scale", 1.0),
        samples,
        half_pixel=source.opset >= 16 and shift == "half_pixel",
    )
    bins = source.attribute("output_height", 1), source.attribute("output_width", 1)
    return _pool(source, pool, shaped_input(source, 1, "rois", (images.size, 4)), images, bins)


@reads("MaxRoiPool", limits=f"{_LIMITS}.")
def read_max_roi_pool(source: Source) -> Tensor:
    rois = shaped_input(source, 1, "rois", (source.input(1).size // 5, 5))
    images, boxes = (take_ranges(source, rois, {1: part}) for part in (range(1), range(1, 5)))
    images = source.folded(cast(source, reshape(source, images, rois.shape[:1]), INT64))
    pool = ops.RegionPool("max_of_pixels", source.attribute("spatial_scale", 1.0))
    return _pool(source, pool, boxes, images, per_axis(source, "pooled_shape", 2, 1))


def _pool(source: Source, op: ops.RegionPool, boxes: Tensor, images: Tensor, bins: Shape) -> Tensor:
    x = float_input(source, 0)
    if len(spatial_sizes(x)) != 2 or min(bins) < 1:
        raise Refusal(f"expected images and bins, got {format_shape(x.shape)} and {list(bins)}")
    if images.value is not None and not np.all((images.value >= 0) & (images.value < x.shape[0])):
        raise BadValues(f"expected batch indices from 0 to {x.shape[0] - 1}, got others")
    return source.emit(op, [x, boxes, images], (images.size, x.shape[1], *bins))


@reads("DeformConv", limits="Float32; 1 to 3 spatial axes; finite weights.")
def read_deform_conv(source: Source) -> Tensor:
    """GridSample gathers each window, and a 1x1 convolution weighs it."""
    x = float_input(source, 0)
    sizes = spatial_sizes(x)
    (batch, channels), rank = x.shape[:2], len(sizes)
    w, groups = read_filters(source, x)
    sweep, parts = read_sweep(source, sizes, w.shape[2:]), source.attribute("offset_group", 1)
    if parts < 1 or channels % parts or channels != w.shape[1] * groups:
        raise Refusal(
            f"expected {w.shape[1] * groups} channels in {parts} offset groups, got {channels}"
        )
    taps, pixels, window = math.prod(w.shape[2:]), math.prod(sweep.sizes), sweep.window
    source.reserve_table(taps * pixels, 2)
    offsets = shaped_input(source, 2, "offset", (batch, parts * taps * rank, *sweep.sizes))
    offsets = transpose(
        source, reshape(source, offsets, (batch * parts, taps, rank, pixels)), (0, 3, 1, 2)
    )
    places = np.indices(sweep.sizes + w.shape[2:]).reshape(2, rank, pixels, taps)
    steps, spread = places.transpose(0, 2, 3, 1)
    centres = steps * window.strides + spread * window.dilations - window.pads + 0.5
    grid = apply(source, Function.MUL, offsets, source.literal(2 / np.array(sizes), FLOAT))
    grid = apply(source, Function.ADD, grid, source.literal(2 * centres / sizes - 1, FLOAT))
    grid = take_ranges(source, grid, {3: range(rank - 1, -1, -1)})
    flat = (pixels * taps,) + (1,) * (rank - 1)
    inputs = [
        reshape(source, x, (batch * parts, channels // parts, *sizes)),
        reshape(source, grid, (batch * parts, *flat, rank)),
    ]
    sample = ops.GridSample("linear", "zeros", align_corners=False)
    windows = source.emit(sample, inputs, inputs[0].shape[:2] + flat)
    windows = reshape(source, windows, (batch * parts, channels // parts, pixels, taps))
    if source.optional(4):
        mask = shaped_input(source, 4, "mask", (batch, parts * taps, *sweep.sizes))
        mask = transpose(
            source, reshape(source, mask, (batch * parts, 1, taps, pixels)), (0, 1, 3, 2)
        )
        windows = apply(source, Function.MUL, windows, mask)
    windows = reshape(source, windows, (batch, channels, pixels, taps))
    filters = reshape(source, w, (*w.shape[:2], 1, taps))
    y = source.read_as("Conv", [windows, filters], group=groups)
    bias = shaped_input(source, 3, "bias", w.shape[:1]) if source.optional(3) else None
    return reshape(source, add_bias(source, y, bias), (batch, w.shape[0], *sweep.sizes))
