"""ConvTranspose.

With stride s, each of the s phases of the output is an ordinary convolution of the input with
every s-th tap. So constant weights become one Conv that yields all phases as channels, and an
Interleave that deals those out to their pixels.
"""

import math
from dataclasses import dataclass

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.conv import LIMITS, add_bias, emit_fast, is_fast
from edgeinfer.generator.frontend.readers.operands import (
    float_input,
    rearranged,
    require_finite,
    reshape,
    shaped_input,
    transpose,
)
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.frontend.readers.window import (
    dispute_same_padding,
    per_axis,
    read_filters,
    read_padding,
    spatial_sizes,
)
from edgeinfer.generator.graph import Array, Quantised, Shape, Tensor, format_shape
from edgeinfer.generator.limits import MAX_TENSOR_BYTES
from edgeinfer.generator.ops import Window
from edgeinfer.generator.symbolic import larger, least

# Zeros may make the rewritten weights this many times larger; past it the general kernel is used.
_MOST_GROWTH = 16
# The weights are rewritten one tap at a time.
_MOST_TAPS = 1 << 16


@dataclass(frozen=True)
class _Phases:
    """The ordinary convolution along one axis."""

    taps: int
    dilation: int
    pad: int
    count: int
    # Where the output starts among the interleaved pixels.
    crop: int


@reads("ConvTranspose", limits=LIMITS)
def read_conv_transpose(source: Source) -> Tensor:
    x = float_input(source, 0)
    sizes = spatial_sizes(x)
    w, groups = read_filters(source, x)
    if x.shape[1] != w.shape[0]:
        raise Refusal(
            f"expected {w.shape[0]} input channels for weights of shape {format_shape(w.shape)}, "
            f"got {x.shape[1]}"
        )
    channels, kernel = w.shape[1] * groups, w.shape[2:]
    bias = shaped_input(source, 2, "bias", (channels,)) if source.optional(2) else None
    require_finite(w, bias)
    window, counts = _read_window(source, sizes, kernel)
    shape = (x.shape[0], channels, *counts)

    # From (input, output of its group, ...) to (output, input of its group, ...).
    w = reshape(source, w, (groups, w.shape[0] // groups, *w.shape[1:]))
    w = transpose(source, w, (0, 2, 1, *range(3, len(w.shape))))
    w = reshape(source, w, (channels, *w.shape[2:]))

    axes = [_phases(window, axis, count) for axis, count in enumerate(counts)]
    rewritten_taps = math.prod(axis.taps for axis in axes) * math.prod(window.strides)
    modest = rewritten_taps <= min(_MOST_GROWTH * math.prod(kernel), _MOST_TAPS)
    modest &= w.nbytes // math.prod(kernel) * rewritten_taps <= MAX_TENSOR_BYTES
    if is_fast(w, bias) and modest:
        return _emit_phases(source, x, w, bias, shape, window, groups, axes)
    y = source.emit(ops.ConvNd(window=window, groups=groups, transposed=True), [x, w], shape)
    return add_bias(source, y, bias)


def _read_window(source: Source, sizes: Shape, kernel: Shape) -> tuple[Window, Shape]:
    rank = len(sizes)
    strides = per_axis(source, "strides", rank, 1)
    dilations = per_axis(source, "dilations", rank, 1)
    extra = per_axis(source, "output_padding", rank, 0)
    auto_pad, pads = read_padding(source, rank)
    wanted = source.attribute("output_shape", ())
    if len(wanted) not in (0, rank):
        raise Refusal(f"expected {rank} values in output_shape, got {list(wanted)}")
    before, counts = list(pads[:rank]), []
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        full = (size - 1) * stride + (kernel[axis] - 1) * dilations[axis] + 1 + extra[axis]
        count = full - pads[axis] - pads[rank + axis]
        if wanted or auto_pad.startswith("SAME"):
            count = wanted[axis] if wanted else size * stride
            if count > full and not wanted:
                dispute_same_padding(source, "a kernel smaller than its stride")
            before[axis] = (larger(full - count, 0) + (auto_pad != "SAME_UPPER")) // 2
        if before[axis] >= 2**31:
            raise Refusal(f"expected padding under 2**31 on axis {axis + 2}, got {before[axis]}")
        if least(count) < (least(size) > 0):
            raise Refusal(f"expected a positive output size on axis {axis + 2}, got {count}")
        counts.append(count)
    return Window(kernel, strides, dilations, tuple(before)), tuple(counts)


def _phases(window: Window, axis: int, size: int) -> _Phases:
    stride, pad = window.strides[axis], window.pads[axis]
    reach = (window.kernel[axis] - 1) * window.dilations[axis] // stride
    dilation = window.dilations[axis] if stride == 1 else 1
    first = min(pad // stride, reach)
    count = (pad + size - 1) // stride - first + 1
    return _Phases(reach // dilation + 1, dilation, reach - first, count, pad - first * stride)


def _phase_weights(w: Array, window: Window, groups: int, axes: list[_Phases]) -> Array:
    """Output channels are ordered by group, then phase, then channel."""
    by_group = w.reshape(groups, -1, *w.shape[1:])
    taps = tuple(axis.taps for axis in axes)
    result = np.zeros((groups, *window.strides, *by_group.shape[1:3], *taps), w.dtype)
    for tap in np.ndindex(*window.kernel):
        steps, phase = np.divmod(np.multiply(tap, window.dilations), window.strides)
        place = [a.taps - 1 - step // a.dilation for a, step in zip(axes, steps, strict=True)]
        result[:, *phase, :, :, *place] = by_group[..., *tap]
    return result.reshape(-1, w.shape[1], *taps)


def _for_each_phase(by_channel: Array, window: Window, groups: int) -> Array:
    return np.tile(by_channel.reshape(groups, -1), math.prod(window.strides)).ravel()


def _phase_integers(
    w: Quantised, window: Window, groups: int, axes: list[_Phases]
) -> Quantised | None:
    """The added taps hold the zero point, which each filter must have one of."""
    parameters = [each.reshape(len(each), -1) for each in (w.scale, w.zero_point)]
    if any((rows != rows[:, :1]).any() for rows in parameters):
        return None
    centred = _phase_weights(w.values.astype(np.int32) - w.zero_point, window, groups, axes)
    scale, zero_point = (
        np.broadcast_to(_for_each_phase(rows[:, 0], window, groups), centred.T.shape).T
        for rows in parameters
    )
    return Quantised((centred + zero_point).astype(w.values.dtype), scale, zero_point)


def _emit_phases(
    source: Source,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    shape: Shape,
    window: Window,
    groups: int,
    axes: list[_Phases],
) -> Tensor:
    phases = math.prod(window.strides)
    integers = w.quantised and _phase_integers(w.quantised, window, groups, axes)
    w = Tensor.constant(w.name, _phase_weights(w.data, window, groups, axes))
    w.quantised = integers
    if bias is not None:
        bias = rearranged(bias, lambda values: _for_each_phase(values, window, groups))
    plain = Window(
        w.shape[2:],
        (1,) * len(axes),
        tuple(axis.dilation for axis in axes),
        tuple(axis.pad for axis in axes),
    )
    counts = tuple(axis.count for axis in axes)
    y = emit_fast(source, [x, w, bias], (shape[0], w.shape[0], *counts), plain, groups)
    if phases > 1:
        whole = shape[:2] + tuple(n * s for n, s in zip(counts, window.strides, strict=True))
        y = source.emit(ops.Interleave(strides=window.strides, groups=groups), [y], whole)
    if y.shape == shape:
        return y
    starts = (0, 0, *(axis.crop for axis in axes))
    return source.emit(ops.Slice(starts=starts, steps=(1,) * len(shape)), [y], shape)
