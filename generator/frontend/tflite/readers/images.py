"""Pools and resizing."""

from typing import Any

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.protos import check_size
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.readers.window import pads_of, strides_of
from edgeinfer.generator.frontend.tflite.step import Step, reads
from edgeinfer.generator.graph import FLOAT, Array, Shape, Tensor
from edgeinfer.generator.limits import MAX_TABLE_ENTRIES
from edgeinfer.generator.ops.sampling import Method, Sampling

# LiteRT's int8 interpolation counts positions in this many parts of a pixel.
_SUBPIXELS = 1024


def pool_window(step: Step, options: Any) -> dict[str, Any]:
    kernel = (options.filterHeight, options.filterWidth)
    pads = pads_of(options, step.shape(0, 4)[1:3], kernel)
    return {"kernel_shape": kernel, "strides": strides_of(options), "pads": pads}


@reads("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def read_pool(step: Step) -> Tensor:
    options = step.options("Pool2D")
    window = pool_window(step, options)
    if not step.declared(0).is_encoded_like(step.result):
        raise Refusal("expected its input and its result to have one scale and zero point")
    step.on_images = True
    if step.type == "MAX_POOL_2D":
        x = step.real(0) if options.fusedActivationFunction else step.stored(0)
        y = step.onnx("MaxPool", x, **window)
    elif step.type == "AVERAGE_POOL_2D":
        y = step.onnx("AveragePool", step.real(0), **window)
    else:
        x = step.real(0)
        y = step.onnx("Sqrt", step.onnx("AveragePool", step.onnx("Mul", x, x), **window))
    return step.activated(y, options)


def _new_sizes(step: Step) -> tuple[Shape, Shape]:
    """The height and width before and after."""
    (batch, *old, channels), new = step.shape(0, 4), step.integers(1, "size")
    if len(new) != 2 or not 0 < min(*old, *new) <= max(new) <= MAX_TABLE_ENTRIES // 2:
        raise Refusal(f"expected a height and a width up to {MAX_TABLE_ENTRIES // 2:,}, got {new}")
    check_size((batch, *new, channels), step.result.dtype)
    step.on_images = True
    return tuple(old), tuple(new)


@reads("RESIZE_NEAREST_NEIGHBOR", limits="Constant size.")
def read_resize_nearest(step: Step) -> Tensor:
    options = step.options("ResizeNearestNeighbor")
    old, new = _new_sizes(step)
    x = step.stored(0)
    sources = [_nearest(size, count, options) for size, count in zip(old, new, strict=True)]
    factors = [max(count // size, 1) for size, count in zip(old, new, strict=True)]
    if all(
        np.array_equal(each, np.arange(size).repeat(factor))
        for each, size, factor in zip(sources, old, factors, strict=True)
    ):
        scales = np.array([1, 1, *factors], FLOAT)
        how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return step.onnx("Resize", x, None, scales, **how)
    x = step.leave_images(x)
    for axis, each in enumerate(sources, 1):
        x = step.onnx("Gather", x, each, axis=axis)
    return x


def _nearest(size: int, count: int, options: Any) -> Array:
    """In float32, as LiteRT has it, since that decides ties."""
    ends = int(options.alignCorners and count > 1)
    scale = np.float32(size - ends) / np.float32(count - ends)
    places = (np.arange(count, dtype=FLOAT) + np.float32(options.halfPixelCenters / 2)) * scale
    nearest = np.floor(places.astype(np.float64) + options.alignCorners / 2)
    return np.asarray(np.minimum(nearest, size - 1), np.int32)


@reads("RESIZE_BILINEAR", limits="Constant size.")
def read_resize_bilinear(step: Step) -> Tensor:
    options = step.options("ResizeBilinear")
    if options.alignCorners and options.halfPixelCenters:
        raise Refusal("expected align_corners or half_pixel_centers, got both")
    old, new = _new_sizes(step)
    x, declared = step.real(0), step.declared(0)
    if x.dtype != FLOAT:
        raise Refusal(f"expected FLOAT32 or a quantised input, got {declared.type}")
    if old == new:
        return step.stored(0)
    method = Method("linear", "half_pixel" if options.halfPixelCenters else "asymmetric")
    samplings = {}
    for axis, size, count in zip((2, 3), old, new, strict=True):
        ends = int(options.alignCorners and count > 1)
        pitch = (size - ends) / (count - ends)
        if declared.type == "INT8":
            pitch = (
                (_SUBPIXELS * (size - ends) + (count - ends) // 2) // (count - ends) / _SUBPIXELS
            )
        samplings[axis] = Sampling(method, size, count, 1 / pitch if pitch else np.inf)
    op = ops.Interpolate(samplings=samplings, fill=0.0, mode="linear")
    # LiteRT interpolates the integers, and does not look at the result's encoding.
    return step.rounded(step.emit(op, [x], (*x.shape[:2], *new))[0], declared)
