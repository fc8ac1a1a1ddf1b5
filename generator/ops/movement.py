"""Operations that move, repeat or select elements and compute none."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgeinfer.generator.graph import INT32, INT64, Array, Node, Operation, Shape
from edgeinfer.generator.ops.rules import (
    broadcast,
    expect,
    expect_axes,
    expect_result,
    with_lengths,
)
from edgeinfer.generator.symbolic import greatest, least, varies

PadMode = Literal["constant", "reflect", "edge", "wrap"]
# The members of Merge in scatter.h.
Merge = Literal["none", "add", "mul", "max", "min"]


@dataclass(frozen=True)
class Reshape(Operation):
    """To the shape of the node's result."""

    def check(self, node: Node) -> None:
        expect(node.outputs[0].size == node.input(0).size, "as many elements as the input has")
        expect_result(node, node.outputs[0].shape)

    def fold(self, node: Node) -> Array:
        return np.reshape(node.input(0).data, node.output.shape)


@dataclass(frozen=True)
class Transpose(Operation):
    perm: tuple[int, ...]

    def check(self, node: Node) -> None:
        shape = node.input(0).shape
        expect(sorted(self.perm) == list(range(len(shape))), "a permutation of the input's axes")
        expect_result(node, tuple(shape[axis] for axis in self.perm))

    def fold(self, node: Node) -> Array:
        return node.input(0).data.transpose(self.perm)


@dataclass(frozen=True)
class Slice(Operation):
    """Along each axis, as many elements as the node's result has."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]

    def check(self, node: Node) -> None:
        axes = self.starts, self.steps, node.input(0).shape, node.outputs[0].shape
        expect(len(set(map(len, axes))) == 1, "a start and a step for each axis")
        for start, step, length, count in zip(*axes, strict=True):
            ends = start, start + (count - 1) * step
            is_inside = least(count) == 0 or all(
                greatest(end) >= 0 and least(end - length) < 0 for end in ends
            )
            expect(is_inside and count != 0, "a slice within the input")
        expect_result(node, node.outputs[0].shape)

    def fold(self, node: Node) -> Array:
        onwards = (
            slice(start, None, step) for start, step in zip(self.starts, self.steps, strict=True)
        )
        return node.input(0).data[tuple(onwards)][tuple(map(slice, node.output.shape))]


@dataclass(frozen=True)
class Expand(Operation):
    """Broadcasts to the shape of the node's result."""

    def check(self, node: Node) -> None:
        shape = node.outputs[0].shape
        expect(broadcast(node.input(0).shape, shape) == shape, "an input that broadcasts")
        expect_result(node, shape)

    def fold(self, node: Node) -> Array:
        return np.broadcast_to(node.input(0).data, node.output.shape)


@dataclass(frozen=True)
class Concat(Operation):
    axis: int

    arity = 1, math.inf

    def check(self, node: Node) -> None:
        expect_axes(node, [self.axis])
        parts = node.operands
        others = {(with_lengths(part.shape, {self.axis: 0}), part.dtype) for part in parts}
        expect(len(others) == 1, "parts that differ only in length along the axis")
        length = sum(part.shape[self.axis] for part in parts)
        expect_result(node, with_lengths(parts[0].shape, {self.axis: length}))

    def fold(self, node: Node) -> Array:
        return np.concatenate([part.data for part in node.operands], self.axis)


@dataclass(frozen=True)
class Interleave(Operation):
    """Deals channels, ordered by group, then phase, then channel, out to each phase's pixels."""

    strides: tuple[int, ...]
    groups: int

    def check(self, node: Node) -> None:
        shape = node.input(0).shape
        expect(len(shape) == 2 + len(self.strides), "a stride for each spatial axis")
        sizes = (size * stride for size, stride in zip(shape[2:], self.strides, strict=True))
        expect_result(node, (shape[0], shape[1] // math.prod(self.strides), *sizes))


@dataclass(frozen=True)
class Pad(Operation):
    """A second input is the constant to pad with. Negative amounts crop."""

    # Before and after each axis.
    pads: tuple[tuple[int, int], ...]
    mode: PadMode

    arity = 1, 2

    def check(self, node: Node) -> None:
        shape = node.input(0).shape
        expect(len(self.pads) == len(shape), "pads for each axis")
        expect_result(node, tuple(n + sum(pair) for n, pair in zip(shape, self.pads, strict=True)))


@dataclass(frozen=True)
class _Indexing(Operation):
    axis: int

    arity = 2, 2

    def check(self, node: Node) -> None:
        expect_axes(node, [self.axis])
        expect(node.input(1).dtype in (INT32, INT64), "int32 or int64 indices")


@dataclass(frozen=True)
class Gather(_Indexing):
    def check(self, node: Node) -> None:
        super().check(node)
        x, indices = node.input(0).shape, node.input(1).shape
        expect_result(node, x[: self.axis] + indices + x[self.axis + 1 :])

    def fold(self, node: Node) -> Array:
        return np.asarray(np.take(node.input(0).data, node.input(1).data, self.axis))


@dataclass(frozen=True)
class FlatIndex(Operation):
    """Each tuple along the last axis as one index, into the first `batch` axes and `lengths`.

    A tuple that is out of range gives an index that is out of range.
    """

    lengths: Shape
    batch: int

    def check(self, node: Node) -> None:
        expect(node.input(0).shape[-1:] == (len(self.lengths),), "an index for each length")
        expect_result(node, node.input(0).shape[:-1], INT64)

    @property
    def can_fold(self) -> bool:
        return not varies(*self.lengths)

    def fold(self, node: Node) -> Array:
        tuples, picked = node.input(0).data.astype(INT64), node.output.shape
        batches = math.prod(picked[: self.batch])
        rows = np.arange(batches).reshape(picked[: self.batch] + (1,) * len(picked[self.batch :]))
        for axis, length in enumerate(self.lengths):
            rows = rows * length + tuples[..., axis] % length
        lengths = np.array(self.lengths)
        is_valid = ((tuples >= -lengths) & (tuples < lengths)).all(axis=-1)
        return np.where(is_valid, rows, batches * math.prod(self.lengths))


@dataclass(frozen=True)
class GatherElements(_Indexing):
    def check(self, node: Node) -> None:
        super().check(node)
        expect_result(node, node.input(1).shape)


@dataclass(frozen=True)
class Scatter(_Indexing):
    """The first input with each update merged in, at its own place but along the axis.

    The inputs are what to start from, which broadcasts to the result; the indices, which broadcast
    to the updates; and the updates. One whose index is out of range is dropped.
    """

    merge: Merge = "none"

    arity = 3, 3

    def check(self, node: Node) -> None:
        super().check(node)
        x, indices, updates = node.operands
        shape = node.outputs[0].shape
        expect(len(x.shape) == len(updates.shape) == len(shape), "operands of the result's rank")
        expect(broadcast(x.shape, shape) == shape, "an input that broadcasts")
        expect(broadcast(indices.shape, updates.shape) == updates.shape, "indices that broadcast")
        lengths = zip(with_lengths(updates.shape, {self.axis: 0}), shape, strict=True)
        expect(
            all(greatest(own - whole) <= 0 for own, whole in lengths), "updates within the result"
        )
        expect(updates.dtype == x.dtype, "updates of the input's element type")
        expect_result(node, shape)


@dataclass(frozen=True)
class BitCast(Operation):
    """The same bits, as the element type of the node's result."""

    def check(self, node: Node) -> None:
        x, dtype = node.input(0), node.outputs[0].dtype
        expect(x.dtype.itemsize == dtype.itemsize, "element types of one width")
        expect_result(node, x.shape, dtype)

    def fold(self, node: Node) -> Array:
        return node.input(0).data.view(node.output.dtype)


# Their result can share its input's memory.
VIEWS = (Reshape, Transpose, Slice)
