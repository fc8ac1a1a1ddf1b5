"""Convolutions and dense layers, in float, in 8 bits, or with 8-bit weights alone."""

import math
from typing import Any

import numpy as np

from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.readers import dynamic_range
from edgeinfer.generator.frontend.tflite.readers.window import pads_of, strides_of
from edgeinfer.generator.frontend.tflite.step import Step, reads
from edgeinfer.generator.graph import INT32, Shape, Tensor, format_shape

_PICTURE = (1, 2, 3)


def _bias(step: Step, index: int, data: int = 0) -> Tensor | None:
    """LiteRT adds an integer bias to the sums as it is, whatever scale the file gives it."""
    if not step.has(index):
        return None
    bias, x = step.reshape(step.stored(index), [-1]), step.declared(data)
    if bias.dtype != INT32 or not x.is_quantised:
        return bias
    scales = x.scales[0] * step.declared(1).scales
    return step.onnx("DequantizeLinear", bias, scales, axis=0)


def _require_channels(step: Step, fits: bool, data: int = 0) -> None:
    if not fits:
        x, weights = (format_shape(step.shape(index)) for index in (data, 1))
        raise Refusal(f"its weights of {weights} do not fit its input of {x}")


@reads("CONV_2D", "DEPTHWISE_CONV_2D")
def read_conv(step: Step) -> Tensor:
    is_depthwise = step.type == "DEPTHWISE_CONV_2D"
    options = step.options("DepthwiseConv2D" if is_depthwise else "Conv2D")
    (_, *sizes, channels), (_, *kernel, depth) = step.shape(0, 4), step.shape(1, 4)
    whole, part = (depth, channels) if is_depthwise else (channels, depth)
    _require_channels(step, 0 < part <= whole and whole % part == 0)
    step.on_images = True
    x, weights, bias = step.real(0), step.real(1), _bias(step, 2)
    if is_depthwise:
        weights = step.transpose(weights, (1, 0, 2, 3))
    groups = channels if is_depthwise else channels // depth
    dilations = (options.dilationHFactor, options.dilationWFactor)
    pads = pads_of(options, tuple(sizes), tuple(kernel), dilations)
    window = {"strides": strides_of(options), "dilations": dilations, "group": groups}
    if not dynamic_range.applies(step):
        return step.activated(step.onnx("Conv", x, weights, bias, pads=pads, **window), options)

    # LiteRT chooses by the weights: one scale for all of a plain convolution's means symmetric.
    has_offset = is_depthwise or groups > 1 or len(set(step.declared(1).scales)) > 1
    if has_offset and any(pads):
        x, pads = step.onnx("Pad", x, [0, 0, *pads[:2], 0, 0, *pads[2:]]), [0] * 4
    rounded = dynamic_range.rounded(step, x, _PICTURE, has_offset)
    sums = step.onnx("Conv", rounded.steps, weights, pads=pads, **window)
    y = rounded.restore(sums, weights.data.sum(_PICTURE, np.float64).reshape(-1, 1, 1))
    return step.activated(
        step.onnx("Add", y, step.reshape(bias, (-1, 1, 1))) if bias else y, options
    )


@reads("TRANSPOSE_CONV", limits="Constant output shape.")
def read_transpose_conv(step: Step) -> Tensor:
    options = step.options("TransposeConv")
    _, height, width, _ = step.integers(0, "output shape")
    step.on_images = True
    x = step.real(2)
    if dynamic_range.applies(step, data=2):
        x = dynamic_range.rounded(step, x, _PICTURE, has_offset=True).real()
    y = transposed_conv(step, x, 2, _bias(step, 3, data=2), options, (height, width))
    return step.activated(y, options)


def transposed_conv(
    step: Step, x: Tensor, data: int, bias: Tensor | None, options: Any, sizes: Shape
) -> Tensor:
    """`x` is the input at position `data`. The padding is the forward convolution's."""
    _, *kernel, depth = step.shape(1, 4)
    _require_channels(step, step.shape(data, 4)[3] == depth, data)
    strides, before = strides_of(options), pads_of(options, sizes, tuple(kernel))[:2]
    beyond = [
        (count - 1) * stride + taps - pad - size
        for count, stride, taps, pad, size in zip(
            x.shape[2:], strides, kernel, before, sizes, strict=True
        )
    ]
    return step.onnx(
        "ConvTranspose",
        x,
        step.transpose(step.real(1), (1, 0, 2, 3)),
        bias,
        strides=strides,
        pads=before + [max(count, 0) for count in beyond],
        output_padding=[max(-count, 0) for count in beyond],
    )


@reads("FULLY_CONNECTED", limits="Weights in the default format.")
def read_fully_connected(step: Step) -> Tensor:
    options = step.options("FullyConnected")
    if options.weightsFormat:
        raise Refusal("expected weights in the default format, got shuffled ones")
    shape, (units, depth) = step.shape(0), step.shape(1, 2)
    _require_channels(step, depth > 0 and math.prod(shape) % depth == 0)
    x, weights, bias = step.reshape(step.real(0), (-1, depth)), step.real(1), _bias(step, 2)
    if dynamic_range.applies(step):
        rounded = dynamic_range.rounded(step, x, (1,), options.asymmetricQuantizeInputs)
        sums = step.onnx("Gemm", rounded.steps, weights, transB=1)
        y = rounded.restore(sums, weights.data.sum(1, np.float64))
        y = step.onnx("Add", y, bias) if bias else y
    else:
        y = step.onnx("Gemm", x, weights, bias, transB=1)
    y = step.rounded(step.activated(y, options), step.result)
    return step.reshape(y, (*shape[:-1], units)) if options.keepNumDims else y


@reads("BATCH_MATMUL")
def read_batch_matmul(step: Step) -> Tensor:
    options = step.options("BatchMatMul")

    def matrices(index: int, is_transposed: bool) -> Tensor:
        *batch, rows, columns = range(len(step.shape(index, 2, 3, 4, 5)))
        x = step.real(index)
        return step.transpose(x, (*batch, columns, rows)) if is_transposed else x

    a, b = matrices(0, options.adjX), matrices(1, options.adjY)
    if not dynamic_range.applies(step):
        return step.onnx("MatMul", a, b)
    rounded = dynamic_range.rounded(step, a, (-1,), options.asymmetricQuantizeInputs)
    sums = step.onnx("MatMul", rounded.steps, b)
    return rounded.restore(sums, b.data.sum(-2, np.float64, keepdims=True))
