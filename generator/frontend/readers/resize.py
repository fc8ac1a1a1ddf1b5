"""Resize and Upsample."""

import math

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import choice, distinct_axes, flag
from edgeinfer.generator.frontend.readers.resize_integers import interpolate_integers
from edgeinfer.generator.frontend.readers.source import NeedsFloat, Refusal, Source, reads
from edgeinfer.generator.graph import FLOAT, Tensor, format_shape
from edgeinfer.generator.ops import Interpolation
from edgeinfer.generator.ops.sampling import (
    ROUNDINGS,
    TRANSFORMS,
    VARYING_TRANSFORMS,
    Method,
    Sampling,
)
from edgeinfer.generator.symbolic import greatest, least, varies

_LIMITS = "Constant scales, sizes and region. Integers are rounded as by ONNX Runtime."


@reads("Upsample", limits="Constant scales.")
def read_upsample(source: Source) -> Tensor:
    """Also Resize as opset 10 had it."""
    x = source.input(0)
    mode: Interpolation = choice(source, "mode", ("nearest", "linear"))
    scales = source.attribute("scales") if source.opset < 9 else _floats(source, 1, "scales")
    samplings = {}
    for axis, (count, scale) in enumerate(_by_scales(x.shape, scales)):
        # The specification is silent on shrinking; ONNX Runtime rounds up.
        method = Method(mode, rounding="ceil" if scale < 1 else "floor")
        samplings[axis] = Sampling(method, x.shape[axis], count, scale)
    return _emit(source, x, samplings, 0.0)


@reads("Resize", limits=_LIMITS)
def read_resize(source: Source) -> Tensor | list[Tensor]:
    if source.opset < 11:
        return read_upsample(source)
    x = source.input(0)
    method = Method(
        choice(source, "mode", ("nearest", "linear", "cubic")),
        choice(source, "coordinate_transformation_mode", TRANSFORMS),
        choice(source, "nearest_mode", ROUNDINGS),
        source.attribute("cubic_coeff_a", -0.75),
        flag(source, "exclude_outside"),
        flag(source, "antialias"),
    )
    rank = len(x.shape)
    axes = distinct_axes(source, source.attribute("axes", ()) or range(rank), rank)
    lengths = tuple(x.shape[axis] for axis in axes)
    policy = choice(source, "keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"))
    scales = _floats(source, 2, "scales") if source.optional(2) else ()
    sizes = source.sizes(3, "sizes") if source.optional(3) else ()
    if bool(scales) == bool(sizes):
        raise Refusal(f"expected either scales or sizes, got {'both' if sizes else 'neither'}")
    targets = _by_scales(lengths, scales) if scales else _by_sizes(lengths, sizes, policy)
    roi = (0.0,) * len(axes) + (1.0,) * len(axes)
    if method.transform == "tf_crop_and_resize":
        roi = _floats(source, 1, "roi")
        if len(roi) != 2 * len(axes):
            raise Refusal(f"expected {2 * len(axes)} values in roi, got {len(roi)}")
    samplings = {
        axis: Sampling(method, lengths[i], *targets[i], (roi[i], roi[len(axes) + i]))
        for i, axis in enumerate(axes)
    }
    return _emit(source, x, samplings, source.attribute("extrapolation_value", 0.0))


def _floats(source: Source, index: int, role: str) -> tuple[float, ...]:
    values = source.constant(index, role)
    if values.size > 2 * len(source.input(0).shape) or not np.isfinite(values).all():
        raise Refusal(f"expected finite {role} for each axis, got {format_shape(values.shape)}")
    return tuple(map(float, values.flat))


def _by_scales(lengths: tuple[int, ...], scales: tuple[float, ...]) -> list[tuple[int, float]]:
    if len(scales) != len(lengths) or not all(0 < scale < 1e9 for scale in scales):
        raise Refusal(f"expected {len(lengths)} positive scales, got {list(scales)}")
    # In float32, so that 10 times 0.7 is 7.
    pairs = zip(lengths, scales, strict=True)
    return [(_scaled(n, s) if varies(n) else int(np.float32(s) * n), s) for n, s in pairs]


def _scaled(length: int, scale: float) -> int:
    times, over = scale.as_integer_ratio()
    if times * greatest(length) > 1 << 24:
        raise Refusal(f"expected a scale such as 2 or 0.75 on an axis that varies, got {scale:g}")
    return length * times // over


def _by_sizes(
    lengths: tuple[int, ...], sizes: tuple[int, ...], policy: str
) -> list[tuple[int, float]]:
    if len(sizes) != len(lengths) or min(map(least, sizes)) < 0:
        raise Refusal(f"expected {len(lengths)} sizes, none negative, got {list(sizes)}")
    if 0 in lengths:
        raise Refusal(f"expected an input with pixels, got axes of {format_shape(lengths)}")
    pairs = list(zip(sizes, lengths, strict=True))
    if varies(*sizes, *lengths) and policy == "stretch":
        return [(a, 1.0 if a == b else 0.0 if varies(a, b) else a / b) for a, b in pairs]
    scales = [size / length for size, length in pairs]
    if policy == "stretch":
        return list(zip(sizes, scales, strict=True))
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [(math.floor(scale * length + 0.5), scale) for length in lengths]


def _emit(source: Source, x: Tensor, samplings: dict[int, Sampling], fill: float) -> Tensor:
    shape = tuple(samplings[i].count if i in samplings else n for i, n in enumerate(x.shape))
    if 0 in shape:
        return source.literal(np.zeros(shape), x.dtype)
    changed = {}
    for axis, sampling in sorted(samplings.items()):
        # An axis that is given scale 1 is left alone, even by a transform that would shift it.
        if sampling.scale == 1 and sampling.roi == (0, 1):
            continue
        source.reserve_table(sampling.count * sampling.taps, axis)
        if sampling.count != sampling.size or varies(sampling.size) or not sampling.is_identity():
            changed[axis] = sampling
    if not changed:
        return x
    is_varying = any(varies(each.size, each.count) for each in changed.values())
    if is_varying:
        _require_plain(next(iter(changed.values())).method, x)
    else:
        _warn_of_disputes(source, changed, keeps_size=shape == x.shape)
    mode = next(iter(changed.values())).method.mode
    if mode == "nearest":
        outside = not is_varying and any(sampling.outside().any() for sampling in changed.values())
        value = source.literal(fill, x.dtype) if outside else None
        return source.emit(ops.ResizeNearest(samplings=changed), [x, value], shape)
    if x.dtype.kind in "iu":
        return interpolate_integers(source, x, changed, fill)
    if x.dtype != FLOAT:
        raise NeedsFloat(f"expected numbers for {mode} interpolation, got {x.dtype}")
    # Interpolation is separable, and the kernel takes two axes at a time.
    while changed:
        pair = dict(changed.popitem() for _ in range(min(len(changed), 2)))
        partial = tuple(shape[i] if i in pair else n for i, n in enumerate(x.shape))
        x = source.emit(ops.Interpolate(samplings=pair, fill=fill, mode=mode), [x], partial)
    return x


def _require_plain(method: Method, x: Tensor) -> None:
    if method.mode == "cubic" or method.antialias or method.transform not in VARYING_TRANSFORMS:
        raise Refusal(
            "expected, on an axis that varies, nearest or linear mode, no antialias and one of "
            + ", ".join(VARYING_TRANSFORMS)
        )
    if method.mode == "linear" and x.dtype.kind != "f":
        raise Refusal(f"expected floats to interpolate along an axis that varies, got {x.dtype}")


def _warn_of_disputes(source: Source, changed: dict[int, Sampling], keeps_size: bool) -> None:
    method = next(iter(changed.values())).method
    unscaled_crop = method.mode == "nearest" and any(s.scale == 1 for s in changed.values())
    if keeps_size or unscaled_crop:
        if method.transform == "tf_half_pixel_for_nn" or source.opset < 11:
            raise Refusal(
                "expected a scale of 1 or a size that changes: ONNX resamples such a tensor, and "
                "ONNX Runtime copies it"
            )
        source.warn(
            "it resamples an axis whose size does not change, which ONNX Runtime would copy. "
            "The bundle follows the ONNX specification."
        )
    elif method.mode == "nearest" and method.rounding.startswith("round"):
        moved = sum(
            np.count_nonzero(s.nearest() != s.nearest(np.float64)) for s in changed.values()
        )
        if moved:
            source.warn(
                f"{moved} of its rows and columns lie half way between two pixels, and float32 "
                "rounds them the other way than nearest_mode says. The bundle picks the pixels "
                "that ONNX Runtime does."
            )
