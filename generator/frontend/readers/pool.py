"""MaxPool, AveragePool and LpPool. The global pools are reductions."""

from dataclasses import replace

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import flag, float_input, reshape
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.frontend.readers.window import Sweep, per_axis, read_sweep, spatial_sizes
from edgeinfer.generator.graph import FLOAT, Tensor
from edgeinfer.generator.symbolic import greatest, least, varies

_LIMITS = "1 to 3 spatial axes."


@reads("MaxPool", limits=_LIMITS)
def read_max_pool(source: Source) -> Tensor | list[Tensor]:
    x = source.input(0)
    sweep = _read_sweep(source, x)
    _require_input_in_each_window(x, sweep)
    column_major = flag(source, "storage_order")
    shape = x.shape[:2] + sweep.sizes
    if x.dtype == FLOAT and len(shape) <= 4 and not source.wants_output(1):
        ones = (1,) * (4 - len(shape))
        planar = reshape(source, x, x.shape[:2] + ones + x.shape[2:])
        window = sweep.window.widened(2)
        y = source.emit(ops.MaxPool2d(window), [planar], shape[:2] + ones + sweep.sizes)
        return reshape(source, y, shape)
    results = [(shape, x.dtype)] + [(shape, np.dtype(np.int64))] * source.wants_output(1)
    return source.emit_many(ops.MaxPoolNd(sweep.window, column_major), [x], results)


def _dilated_window_overhangs(x: Tensor, sweep: Sweep) -> bool:
    window = sweep.window
    return any(
        window.dilations[axis] > 1
        and (count - 1) * window.strides[axis] + (window.kernel[axis] - 1) * window.dilations[axis]
        >= window.pads[axis] + x.shape[axis + 2] + sweep.pads_after[axis]
        for axis, count in enumerate(sweep.sizes)
    )


@reads(
    "AveragePool",
    limits=f"Float32; {_LIMITS} Not all of count_include_pad, dilations and ceil_mode.",
)
def read_average_pool(source: Source) -> Tensor:
    x = float_input(source, 0)
    sweep = _read_sweep(source, x)
    count_pads = flag(source, "count_include_pad")
    if not count_pads:
        _require_input_in_each_window(x, sweep)
    elif source.origin.op_type == "QLinearAveragePool":
        sweep = _counting_whole_windows(source, x, sweep)
    elif _dilated_window_overhangs(x, sweep):
        raise Refusal(
            "expected ceil_mode=0 with count_include_pad and dilations: ONNX and ONNX Runtime "
            "disagree on the divisor of a window that passes the padding"
        )
    shape = x.shape[:2] + sweep.sizes
    if sweep.window.kernel == x.shape[2:] and not any(sweep.window.pads + sweep.pads_after):
        axes = tuple(range(2, len(shape)))
        if max(sweep.window.dilations) == 1:
            return source.emit(ops.Reduce(kind="mean", axes=axes), [x], shape)
    return source.emit(ops.SumPool(sweep.window, sweep.pads_after, count_pads), [x], shape)


def _counting_whole_windows(source: Source, x: Tensor, sweep: Sweep) -> Sweep:
    window = sweep.window
    axes = zip(sweep.sizes, window.strides, window.kernel, window.pads, x.shape[2:], strict=True)
    reach = [(count - 1) * stride + k - pad - size for count, stride, k, pad, size in axes]
    pads_after = tuple(map(max, reach, sweep.pads_after))
    if pads_after != sweep.pads_after:
        source.warn(
            "with ceil_mode and count_include_pad, ONNX Runtime divides the last window by the "
            "whole kernel, where ONNX's AveragePool does not. The bundle follows ONNX Runtime, "
            "whose operator this is."
        )
    return replace(sweep, pads_after=pads_after)


@reads("LpPool", limits=f"Float32; {_LIMITS}")
def read_lp_pool(source: Source) -> Tensor:
    x = float_input(source, 0)
    sweep = _read_sweep(source, x)
    power = source.attribute("p", 2)
    if power < 1:
        raise Refusal(f"expected p of 1 or more, got {power}")
    pool = ops.SumPool(sweep.window, sweep.pads_after, count_pads=False, power=power)
    return source.emit(pool, [x], x.shape[:2] + sweep.sizes)


def _read_sweep(source: Source, x: Tensor) -> Sweep:
    sizes = spatial_sizes(x)
    if not source.attribute("kernel_shape"):
        raise Refusal(f"expected {len(sizes)} values in kernel_shape, got none")
    kernel = per_axis(source, "kernel_shape", len(sizes), 1)
    return read_sweep(source, sizes, kernel, flag(source, "ceil_mode"))


def _require_input_in_each_window(x: Tensor, sweep: Sweep) -> None:
    """ONNX does not say what the largest, or the mean, of no values is."""
    window = sweep.window
    for axis, size in enumerate(x.shape[2:]):
        dilation = window.dilations[axis]
        count, stride, pad = sweep.sizes[axis], window.strides[axis], window.pads[axis]
        if varies(size):
            span = (window.kernel[axis] - 1) * dilation + 1
            overshoot = greatest((count - 1) * stride - pad - size)
            is_straddled = dilation > max(least(size), 1) and pad != 0
            if greatest(pad) >= span or overshoot >= 0 or is_straddled:
                raise Refusal(
                    f"expected some input in every window at every size, on axis {axis + 2}"
                )
            continue
        # Only those that start in the padding can miss the input, and the last is furthest out.
        starts = np.append(np.arange(min(count, pad // stride + 1)), count - 1) * stride - pad
        first_tap = np.maximum(-(starts // dilation), 0)
        if np.any((first_tap >= window.kernel[axis]) | (starts + first_tap * dilation >= size)):
            raise Refusal(
                f"expected some input in every window, got one on axis {axis + 2} "
                "that holds only padding"
            )
