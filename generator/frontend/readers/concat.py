"""Concat."""

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.agreement import assumed, common_length
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Tensor, format_shape


@reads("Concat")
def read_concat(source: Source) -> Tensor:
    parts = [source.input(index) for index in range(len(source.inputs))]
    # An empty part adds nothing, and exporters give it any shape.
    parts = [part for part in parts if part.size] or parts
    first = parts[0].shape
    axis = source.axis(source.attribute("axis"), len(first))
    if any(part.varies for part in parts) and {len(part.shape) for part in parts} == {len(first)}:
        common = [common_length(*axes) for axes in zip(*(p.shape for p in parts), strict=True)]
        lengths = {i: n for i, n in enumerate(common) if i != axis and n is not None}
        parts = [assumed(source, part, lengths) for part in parts]
        first = parts[0].shape
    before, after = first[:axis], first[axis + 1 :]
    for part in parts:
        if (len(part.shape), part.shape[:axis], part.shape[axis + 1 :]) != (
            len(first),
            before,
            after,
        ):
            raise Refusal(
                f"expected shapes that differ only on axis {axis}, "
                f"got {format_shape(first)} and {format_shape(part.shape)}"
            )
    length = sum(part.shape[axis] for part in parts)
    return source.emit(ops.Concat(axis), parts, (*before, length, *after))
