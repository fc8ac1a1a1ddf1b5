"""Buffers, and strided views of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from edgeinfer.generator.graph import DType, Shape
from edgeinfer.generator.symbolic import exact_quotient, greatest

# Axes from the outermost in memory to the innermost.
Order = tuple[int, ...]


class Space(Enum):
    ARENA = "arena"
    WEIGHTS = "weights"
    INPUT = "input"
    OUTPUT = "output"
    # The context's own, which lasts from one inference to the next.
    STATE = "state"
    # Memory that exists only during a dump, for copies of what a layer does not store.
    TRACE = "trace"


@dataclass(eq=False)
class Buffer:
    """`offset` is in bytes in its space; `index` numbers an input or output."""

    name: str
    space: Space
    nbytes: int
    index: int = 0
    offset: int = 0


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def dense_strides(shape: Shape, order: Order | None = None) -> Shape:
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


@dataclass(frozen=True)
class View:
    """Axes are in ONNX's order whatever the layout; `offset` and `strides` count elements."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> Order:
        """The order of the axes in memory. Axes of length one stay where ONNX has them."""
        long = [axis for axis, length in enumerate(self.shape) if length != 1]
        by_stride = iter(sorted(long, key=lambda axis: -greatest(abs(self.strides[axis]))))
        return tuple(next(by_stride) if axis in long else axis for axis in range(len(self.shape)))

    def is_dense(self, order: Order | None = None) -> bool:
        return self.same_elements(replace(self, strides=dense_strides(self.shape, order)))

    def is_contiguous_along(self, axis: int) -> bool:
        return self.shape[axis] == 1 or self.strides[axis] == 1

    def same_elements(self, other: View) -> bool:
        """Whether each index names the same address in both."""
        if (self.buffer, self.offset, self.shape) != (other.buffer, other.offset, other.shape):
            return False
        axes = zip(self.shape, self.strides, other.strides, strict=True)
        return all(length == 1 or mine == theirs for length, mine, theirs in axes)

    def transposed(self, axes: Sequence[int]) -> View:
        return replace(
            self,
            shape=tuple(self.shape[axis] for axis in axes),
            strides=tuple(self.strides[axis] for axis in axes),
        )

    def sliced(self, axis: int, start: int, length: int, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = length, strides[axis] * step
        offset = self.offset + start * self.strides[axis]
        return replace(self, shape=tuple(shape), strides=tuple(strides), offset=offset)

    def broadcast(self, shape: Shape) -> View:
        added = len(shape) - len(self.shape)
        kept = (s if n != 1 else 0 for n, s in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(0,) * added + tuple(kept))

    def reshaped(self, shape: Shape) -> View | None:
        """The same elements under another shape, or None where that takes a copy."""
        if self.size == 0:
            return replace(self, shape=shape, strides=dense_strides(shape))
        runs: list[tuple[int, int]] = []
        for length, stride in zip(self.shape, self.strides, strict=True):
            if runs and runs[-1][1] == length * stride:
                runs[-1] = (runs[-1][0] * length, stride)
            elif length != 1:
                runs.append((length, stride))
        strides = []
        left, stride = 1, 1
        for length in reversed(shape):
            if left == 1 and length != 1:
                left, stride = runs.pop()
            if (rest := exact_quotient(left, length)) is None:
                return None
            strides.append(stride)
            left, stride = rest, stride * length
        return replace(self, shape=shape, strides=tuple(reversed(strides)))
