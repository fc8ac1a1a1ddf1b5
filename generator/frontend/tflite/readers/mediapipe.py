"""MediaPipe's custom operators. Their options are the bytes of LiteRT's C structs."""

import struct
from types import SimpleNamespace

import numpy as np

from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.litert import schema
from edgeinfer.generator.frontend.tflite.readers.images import pool_window
from edgeinfer.generator.frontend.tflite.readers.layers import transposed_conv
from edgeinfer.generator.frontend.tflite.readers.window import strides_of
from edgeinfer.generator.frontend.tflite.step import Step, reads
from edgeinfer.generator.graph import FLOAT, Shape, Tensor

_SAME = 1
_POOL_FIELDS = ("filterWidth", "filterHeight", "fusedActivationFunction")
_TILES = "Float32; windows that tile the image."


def _options(step: Step, *more: str) -> SimpleNamespace:
    """Under the names that the built-in operators' options have."""
    names, raw = ("padding", "strideW", "strideH", *more), step.operator.custom_options
    if len(raw) < 4 * len(names):
        raise Refusal(f"expected {4 * len(names)} bytes of options, got {len(raw)}")
    if step.declared(0).type != "FLOAT32":
        raise Refusal(f"expected FLOAT32, got {step.declared(0).type}")
    numbers = struct.unpack_from(f"<{len(names)}i", raw)
    options = SimpleNamespace(**dict(zip(names, numbers, strict=True)))
    options.padding = schema().Padding.SAME if options.padding == _SAME else schema().Padding.VALID
    return options


@reads(
    "Convolution2DTransposeBias",
    limits="Float32. With SAME padding, strides that divide the input.",
)
def read_transpose_conv_bias(step: Step) -> Tensor:
    options = _options(step)
    is_same = options.padding == schema().Padding.SAME
    sizes = []
    for size, taps, stride in zip(
        step.shape(0, 4)[1:3], step.shape(1, 4)[1:3], strides_of(options), strict=True
    ):
        # Otherwise MediaPipe's own kernel and XNNPACK's pad differently.
        if is_same and (size % stride or taps < stride):
            raise Refusal(
                f"expected a stride that divides {size} and is at most {taps}, got {stride}"
            )
        sizes.append(size * stride if is_same else (size - 1) * stride + taps)
    step.on_images = True
    return transposed_conv(step, step.real(0), 0, step.real(2), options, tuple(sizes))


def _tile(step: Step) -> tuple[SimpleNamespace, Shape]:
    options = _options(step, *_POOL_FIELDS)
    kernel = (options.filterHeight, options.filterWidth)
    if kernel != strides_of(options) or options.fusedActivationFunction:
        raise Refusal("expected strides of the window's size, and no activation")
    return options, kernel


@reads("MaxPoolingWithArgmax2D", limits=f"{_TILES} Only MaxUnpooling2D may read the indices.")
def read_max_pool_with_argmax(step: Step) -> list[Tensor]:
    (options, (rows, columns)), (batch, height, width, depth) = _tile(step), step.shape(0, 4)
    if height % rows or width % columns:
        raise Refusal(f"expected windows that tile {height}x{width}, got {rows}x{columns}")
    coarse = (batch, height // rows, width // columns)
    # Of equal values, XNNPACK takes the first in the order of columns.
    tiles = step.reshape(step.stored(0), (*coarse[:2], rows, coarse[2], columns, depth))
    taps = step.reshape(step.transpose(tiles, (0, 1, 3, 4, 2, 5)), (*coarse, -1, depth))
    best = step.cast(step.onnx("ArgMax", taps, axis=3, keepdims=0), FLOAT)
    step.on_images = True
    y = step.onnx("MaxPool", step.stored(0), **pool_window(step, options))
    return [y, step.transpose(best, (0, 3, 1, 2))]


@reads("MaxUnpooling2D", limits=_TILES)
def read_max_unpool(step: Step) -> Tensor:
    (_, (rows, columns)), (batch, height, width, depth) = _tile(step), step.shape(0, 4)
    spread = (batch, height, 1, width, 1, depth)
    x, best = (step.reshape(step.stored(index), spread) for index in range(2))
    taps = np.arange(rows * columns, dtype=FLOAT).reshape(columns, rows).T.reshape(rows, 1, -1, 1)
    y = step.onnx("Where", step.onnx("Equal", best, taps), x, 0)
    return step.reshape(y, (batch, height * rows, width * columns, depth))
