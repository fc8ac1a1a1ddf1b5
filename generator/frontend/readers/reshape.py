"""Operators that keep the elements and their order."""

import math

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.agreement import assumed, common_length, reshaped
from edgeinfer.generator.frontend.readers.operands import distinct_axes
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import BOOL, Tensor, format_shape
from edgeinfer.generator.symbolic import greatest, least, varies


@reads("Reshape", limits="Constant shape.")
def read_reshape(source: Source) -> Tensor:
    x, asked = source.input(0), source.sizes(1, "shape")
    shape = list(asked)
    if not source.attribute("allowzero", 0):
        shape[: len(x.shape)] = (new or old for new, old in zip(asked, x.shape, strict=False))
    if shape.count(-1) == 1 and greatest(others := -math.prod(shape)) > 0:
        shape[shape.index(-1)] = x.size // others
    if min(map(least, shape), default=0) < 0 or common_length(math.prod(shape), x.size) is None:
        raise Refusal(
            f"expected a shape for the {x.size} elements of {format_shape(x.shape)}, "
            f"got {list(asked)}"
        )
    return reshaped(source, x, tuple(shape))


@reads("Flatten")
def read_flatten(source: Source) -> Tensor:
    x, axis = source.input(0), source.attribute("axis", 1)
    if axis != len(x.shape):
        axis = source.axis(axis, len(x.shape))
    return source.emit(ops.Reshape(), [x], (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _axes(source: Source) -> tuple[int, ...] | None:
    if source.opset < 13:
        axes: tuple[int, ...] | None = source.attribute("axes", None)
        return axes
    return source.integers(1, "axes") if source.optional(1) else None


@reads("Squeeze", limits="Constant axes.")
def read_squeeze(source: Source) -> Tensor:
    x, listed = source.input(0), _axes(source)
    if listed:
        x = assumed(source, x, dict.fromkeys(distinct_axes(source, listed, len(x.shape)), 1))
    elif any(varies(length) and least(length) <= 1 for length in x.shape):
        raise Refusal(f"expected axes, since the rank of {format_shape(x.shape)} would vary")
    ones = tuple(axis for axis, length in enumerate(x.shape) if length == 1)
    axes = distinct_axes(source, listed or ones, len(x.shape))
    if not set(axes) <= set(ones):
        raise Refusal(f"expected length 1 on the axes {list(axes)}, got {format_shape(x.shape)}")
    return source.emit(
        ops.Reshape(), [x], tuple(n for axis, n in enumerate(x.shape) if axis not in axes)
    )


@reads("Unsqueeze", limits="Constant axes.")
def read_unsqueeze(source: Source) -> Tensor:
    x, axes = source.input(0), _axes(source)
    if axes is None:
        raise Refusal("expected axes, got none")
    shape = list(x.shape)
    for axis in sorted(distinct_axes(source, axes, len(x.shape) + len(axes))):
        shape.insert(axis, 1)
    return source.emit(ops.Reshape(), [x], tuple(shape))


@reads("Identity")
def read_identity(source: Source) -> Tensor:
    return source.input(0)


@reads("Dropout", limits="Not in training mode, unless the ratio is 0.")
def read_dropout(source: Source) -> list[Tensor]:
    x = source.input(0)
    # Inference drops nothing, whatever these say.
    source.attribute("ratio", 0.5)
    source.attribute("seed", 0)
    training = source.optional(2) and source.constant(2, "training_mode").any()
    if training and (not source.optional(1) or source.constant(1, "ratio").any()):
        raise Refusal("expected inference mode, got training_mode; export the model in eval mode")
    if not source.wants_output(1):
        return [x]
    kept = source.literal(1, BOOL if source.opset >= 10 else x.dtype)
    return [x, source.emit(ops.Expand(), [kept], x.shape)]
