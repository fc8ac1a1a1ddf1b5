"""Operators that take parts of a tensor."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.agreement import assumed
from edgeinfer.generator.frontend.readers.operands import distinct_axes
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.symbolic import greatest, is_positive, larger, least, smaller


class Span(NamedTuple):
    """A range whose start and length may vary."""

    start: int
    length: int
    step: int = 1


def take_ranges(source: Source, x: Tensor, ranges: Mapping[int, range | Span]) -> Tensor:
    """The indices in `ranges` along their axes, and all of the other axes."""
    given = (ranges.get(axis, Span(0, length)) for axis, length in enumerate(x.shape))
    kept = [Span(r.start, len(r), r.step) if isinstance(r, range) else r for r in given]
    starts = tuple(span.start for span in kept)
    steps = tuple(span.step if greatest(span.length) > 1 else 1 for span in kept)
    return source.emit(ops.Slice(starts, steps), [x], tuple(span.length for span in kept))


def _clamped(start: int, end: int, step: int, length: int) -> Span:
    """Unlike Python, ONNX takes a start before the first element as the first, going backwards."""
    start, end = (index + length * is_positive(-index) for index in (start, end))
    low, high = (0, length) if step > 0 else (-1, length - 1)
    start, end = smaller(larger(start, 0), high), smaller(larger(end, low), high)
    stride = min(abs(step), greatest(length) + 1)
    distance = larger(end - start if step > 0 else start - end, 0)
    return Span(start, (distance + stride - 1) // stride, step)


@reads("Slice", limits="Constant starts, ends, axes and steps.")
def read_slice(source: Source) -> Tensor:
    x = source.input(0)
    if source.opset < 10:
        starts, ends = source.attribute("starts"), source.attribute("ends")
        axes, steps = source.attribute("axes", None), None
    else:
        starts, ends = source.sizes(1, "starts"), source.sizes(2, "ends")
        axes = source.integers(3, "axes") if source.optional(3) else None
        steps = source.integers(4, "steps") if source.optional(4) else None
    axes = distinct_axes(source, axes or tuple(range(len(starts))), len(x.shape))
    steps = steps or (1,) * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise Refusal(
            f"expected as many starts, ends, axes and non-zero steps, got {list(starts)}, "
            f"{list(ends)}, {list(axes)} and {list(steps)}"
        )
    ranges = {
        axis: _clamped(start, end, step, x.shape[axis])
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
    }
    return take_ranges(source, x, ranges)


@reads("Split", limits="Constant sizes.")
def read_split(source: Source) -> list[Tensor]:
    x, count = source.input(0), len(source.output_names)
    axis = source.axis(source.attribute("axis", 0), len(x.shape))
    length = x.shape[axis]
    sizes = source.sizes(1, "split") if source.optional(1) else source.attribute("split", ())
    declared = source.attribute("num_outputs", None)
    if declared is not None and (declared != count or sizes):
        raise Refusal(f"expected either sizes or num_outputs={count}, got num_outputs={declared}")
    if not sizes:
        # From opset 18 the last part may be shorter.
        size = -(-length // count) if source.opset >= 18 else length // count
        sizes = (size,) * (count - 1) + (
            length - size * (count - 1) if source.opset >= 18 else size,
        )
    x = assumed(source, x, {axis: sum(sizes)})
    if len(sizes) != count or sum(sizes) != x.shape[axis] or min(map(least, sizes)) < 0:
        raise Refusal(f"expected {count} sizes that add up to {length}, got {list(sizes)}")
    return [
        take_ranges(source, x, {axis: Span(end - size, size)})
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]
