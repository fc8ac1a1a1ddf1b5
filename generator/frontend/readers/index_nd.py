"""GatherND and ScatterND, which exporters write for `x[i, j]` and `x[..., a:b] = y`."""

import math

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers import scatter
from edgeinfer.generator.frontend.readers.agreement import assumed
from edgeinfer.generator.frontend.readers.gather import LIMITS, require_in_range
from edgeinfer.generator.frontend.readers.operands import reshape
from edgeinfer.generator.frontend.readers.slice import take_ranges
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import INT64, Shape, Tensor, format_shape
from edgeinfer.generator.symbolic import varies


def _indexed_sizes(x: Tensor, indices: Tensor, batch: int = 0) -> Shape:
    """The lengths of the axes that each tuple of indices addresses."""
    if (
        not 0 <= batch < len(indices.shape)
        or not 1 <= indices.shape[-1] <= len(x.shape) - batch
        or indices.shape[:batch] != x.shape[:batch]
    ):
        raise Refusal(
            f"expected tuples of indices into {format_shape(x.shape)} with {batch} batch axes, "
            f"got {format_shape(indices.shape)}"
        )
    sizes = x.shape[batch : batch + indices.shape[-1]]
    if indices.value is not None:
        for position, size in enumerate(sizes):
            require_in_range(indices.value[..., position], size)
    return sizes


def _rows(source: Source, indices: Tensor, sizes: Shape, batch: int = 0) -> Tensor:
    """Each tuple as one index, with the batch axes and the addressed ones flattened."""
    return source.emit(ops.FlatIndex(sizes, batch), [indices], indices.shape[:-1], INT64)


@reads("GatherND", limits=LIMITS)
def read_gather_nd(source: Source) -> Tensor:
    x, indices, batch = source.input(0), source.input(1), source.attribute("batch_dims", 0)
    sizes = _indexed_sizes(x, indices, batch)
    rows, inner = math.prod(x.shape[: batch + len(sizes)]), x.shape[batch + len(sizes) :]
    row = _rows(source, indices, sizes, batch)
    table = reshape(source, x, (rows, *inner))
    return source.emit(ops.Gather(axis=0), [table, row], indices.shape[:-1] + inner)


@reads("ScatterND", limits=f"No constant index twice without a reduction. {scatter.LIMITS}")
def read_scatter_nd(source: Source) -> Tensor:
    x, indices, updates = (source.input(index) for index in range(3))
    merge, sizes = scatter.read_merge(source), _indexed_sizes(x, indices)
    inner = x.shape[len(sizes) :]
    updates = assumed(source, updates, dict(enumerate(indices.shape[:-1] + inner)))
    scatter.require_shape(updates, "updates", indices.shape[:-1] + inner)
    if updates.size == 0:
        return x
    if indices.value is not None and merge == "none" and not varies(*sizes):
        tuples = indices.value.reshape(-1, len(sizes)) % sizes
        written = np.ravel_multi_index(tuple(tuples.T), sizes)
        box = tuple(map(int, tuples[-1] - tuples[0] + 1))
        in_box = ((tuples >= tuples[0]) & (tuples <= tuples[-1])).all()
        if in_box and math.prod(box) == len(tuples) and (np.diff(written) > 0).all():
            corner = tuple(map(int, tuples[0]))
            return _with_box(source, x, reshape(source, updates, box + inner), corner)
        if len(np.unique(written)) != len(written):
            raise Refusal("expected each index once, got one twice, for which ONNX has no result")
    rows, width = _rows(source, indices, sizes), math.prod(inner)
    inputs = [
        reshape(source, x, (math.prod(sizes), width)),
        reshape(source, rows, (rows.size, 1)),
        reshape(source, updates, (rows.size, width)),
    ]
    return reshape(source, source.emit(ops.Scatter(0, merge), inputs, inputs[0].shape), x.shape)


def _with_box(source: Source, x: Tensor, box: Tensor, corner: Shape) -> Tensor:
    """Grows the box to the size of `x`, an axis at a time, with the parts of `x` around it."""
    spans = {axis: range(start, start + box.shape[axis]) for axis, start in enumerate(corner)}
    for axis in reversed(range(len(corner))):
        span, length = spans.pop(axis), x.shape[axis]
        before, after = (
            [take_ranges(source, x, spans | {axis: side})] if side else []
            for side in (range(span.start), range(span.stop, length))
        )
        if before or after:
            shape = (*box.shape[:axis], length, *box.shape[axis + 1 :])
            box = source.emit(ops.Concat(axis), [*before, box, *after], shape)
    return box
