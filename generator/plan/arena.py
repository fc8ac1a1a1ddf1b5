"""Gives each intermediate buffer its offset in one arena, from the buffers' lifetimes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.graph import DType, Shape
from edgeinfer.generator.limits import MAX_ARENA_BYTES, format_bytes
from edgeinfer.generator.plan.sizes import CACHE_LINE, align
from edgeinfer.generator.program import Call
from edgeinfer.generator.symbolic import greatest
from edgeinfer.generator.view import Buffer, Order, Space, View, dense_strides

# Rows whose pitch is a multiple of this many bytes crowd into a few sets of the L1 cache.
_CROWDING_PITCH = 1024


@dataclass
class _Slot:
    """Space that is in use from call `first` to call `last`, by one buffer after another."""

    buffers: list[Buffer]
    first: int
    last: int


def allocate(
    name: str, shape: Shape, dtype: DType, order: Order | None = None, *, spread: bool = False
) -> View:
    """New arena space, live from the first call that touches it to the last."""
    padded = list(shape)
    if spread and order and shape[order[-1]] * dtype.itemsize % _CROWDING_PITCH == 0:
        padded[order[-1]] += CACHE_LINE // dtype.itemsize
    buffer = Buffer(name, Space.ARENA, greatest(math.prod(padded)) * dtype.itemsize)
    return View(buffer, dtype, shape, dense_strides(tuple(padded), order))


def lifetimes(calls: Sequence[Call]) -> dict[Buffer, tuple[int, int]]:
    """The first and the last call that touches each arena buffer, by the first."""
    lives: dict[Buffer, tuple[int, int]] = {}
    for index, call in enumerate(calls):
        for view in call.views():
            if view.buffer.space is Space.ARENA:
                lives[view.buffer] = lives.get(view.buffer, (index,))[0], index
    return lives


def plan_arena(calls: Sequence[Call], alignment: int, *, in_place: bool = True) -> int:
    """Set the buffers' offsets and return the arena's size."""
    lives = lifetimes(calls)
    slots: dict[Buffer, _Slot] = {}
    for buffer, (first, last) in lives.items():
        replaced = _replaced_buffer(calls[first], buffer) if in_place else None
        if replaced in slots and replaced is not None and lives[replaced][1] == first:
            slots[buffer] = slots[replaced]
            slots[buffer].buffers.append(buffer)
            slots[buffer].last = last
        else:
            slots[buffer] = _Slot([buffer], first, last)
    distinct = [slot for buffer, slot in slots.items() if slot.buffers[0] is buffer]
    size = _place(distinct, alignment)
    if size > MAX_ARENA_BYTES:
        largest = max(lives, key=lambda buffer: buffer.nbytes)
        raise ModelError(
            f"The model's intermediate tensors need {format_bytes(size)} at once, over the limit "
            f"of {format_bytes(MAX_ARENA_BYTES)}. The largest is {largest.name!r}. "
            "Use a smaller --shape."
        )
    for call in calls:
        if call.scratch_bytes > MAX_ARENA_BYTES:
            raise ModelError(
                f"Layer {call.name!r} needs {format_bytes(call.scratch_bytes)} of working memory, "
                f"over the limit of {format_bytes(MAX_ARENA_BYTES)}. Use a smaller --shape."
            )
    check_overlap(calls)
    return size


def _replaced_buffer(call: Call, buffer: Buffer) -> Buffer | None:
    """The buffer that `call` may overwrite, element for element, as it writes `buffer`."""
    if call.in_place is None:
        return None
    read, written = call.in_place
    alike = all(
        getattr(read, field) == getattr(written, field)
        for field in ("dtype", "shape", "strides", "offset")
    )
    read_once = sum(view.buffer is read.buffer for _, view in call.reads) == 1
    fits = written.buffer is buffer and read.buffer.nbytes == buffer.nbytes
    return read.buffer if alike and read_once and fits else None


def _place(slots: list[_Slot], alignment: int) -> int:
    """Largest first, each in the lowest gap that is free for its whole life."""
    slots = sorted(slots, key=lambda slot: -slot.buffers[0].nbytes)
    firsts = np.array([slot.first for slot in slots])
    lasts = np.array([slot.last for slot in slots])
    spans: list[tuple[int, int]] = []
    for count, slot in enumerate(slots):
        size = align(slot.buffers[0].nbytes, alignment)
        concurrent = np.flatnonzero((firsts[:count] <= slot.last) & (lasts[:count] >= slot.first))
        offset = 0
        for start, end in sorted(spans[index] for index in concurrent):
            if offset + size <= start:
                break
            offset = max(offset, end)
        spans.append((offset, offset + size))
        for buffer in slot.buffers:
            buffer.offset = offset
    return max((end for _, end in spans), default=0)


def check_overlap(calls: Sequence[Call]) -> None:
    """Prove from the offsets alone that no buffer is written over while it is needed."""
    lives = lifetimes(calls)
    live: list[Buffer] = []
    for buffer, (first, _) in lives.items():
        live = [other for other in live if lives[other][1] >= first]
        for other in live:
            start = max(buffer.offset, other.offset)
            end = min(buffer.offset + buffer.nbytes, other.offset + other.nbytes)
            handed_over = (
                _replaced_buffer(calls[first], buffer) is other
                and lives[other][1] == first
                and other.offset == buffer.offset
            )
            if start < end and not handed_over:
                raise AssertionError(
                    f"{buffer.name!r} overlaps {other.name!r} in the arena at {calls[first].name!r}"
                )
        live.append(buffer)
