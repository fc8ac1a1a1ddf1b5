"""Lengths that an operator needs to be equal, and that are only so at some sizes.

A skip connection, for one, fits only pictures whose sides its strides divide. The reader then
assumes that they are equal, and a context refuses the sizes at which they are not.
"""

import math
from collections.abc import Sequence

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.source import Source
from edgeinfer.generator.graph import Shape, Tensor
from edgeinfer.generator.symbolic import at_most, greatest, least, varies


def common_length(*lengths: int) -> int | None:
    """The fixed one if there is one, or else the first. None if they are never all equal."""
    chosen = min(lengths, key=varies)
    return chosen if all(least(n - chosen) <= 0 <= greatest(n - chosen) for n in lengths) else None


def assumed(source: Source, tensor: Tensor, lengths: dict[int, int]) -> Tensor:
    """`tensor`, with these lengths by axis wherever its own vary and may equal them."""
    shape = tuple(
        lengths[axis]
        if axis in lengths and varies(own) and common_length(own, lengths[axis]) is not None
        else own
        for axis, own in enumerate(tensor.shape)
    )
    return tensor if shape == tensor.shape else source.emit(ops.Assume(), [tensor], shape)


def broadcasting(
    source: Source, tensors: Sequence[Tensor], *shapes: Shape, ignored: int = 0
) -> list[Tensor]:
    """`tensors`, such that they broadcast with each other and with `shapes` if they can.

    The last `ignored` axes play no part. A length that varies is never broadcast.
    """
    if not any(tensor.varies for tensor in tensors):
        return list(tensors)
    # The largest keeps its formulas, so that what is fused with it still is.
    by_size = sorted((t.shape for t in tensors), key=lambda shape: -math.prod(at_most(shape)))
    wanted = {}
    for back in range(ignored + 1, max(map(len, by_size)) + 1):
        lengths = [s[-back] for s in (*shapes, *by_size) if len(s) >= back and s[-back] != 1]
        if lengths and (length := common_length(*lengths)) is not None:
            wanted[back] = length
    return [
        assumed(source, t, {len(t.shape) - back: n for back, n in wanted.items()}) for t in tensors
    ]


def reshaped(source: Source, tensor: Tensor, shape: Shape) -> Tensor:
    """A Reshape to a shape that may have as many elements at some sizes only."""
    if math.prod(shape) != tensor.size:
        flat = source.emit(ops.Reshape(), [tensor], (tensor.size,))
        tensor = source.emit(ops.Assume(), [flat], (math.prod(shape),))
    return source.emit(ops.Reshape(), [tensor], shape)
