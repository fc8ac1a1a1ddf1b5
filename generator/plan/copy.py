"""Loops over strided views, and the copy kernel's parameters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edgeinfer.generator.limits import MAX_LONG_AXES
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.symbolic import at_most
from edgeinfer.generator.view import View


class Loop(NamedTuple):
    length: int
    # One for each view.
    strides: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Axes(Parameters):
    header = "ei/ops/axes.h"

    rank: int = 0
    length: tuple[int, ...] = ()
    # For each operand.
    strides: tuple[tuple[int, ...], ...] = ()

    @staticmethod
    def of(loops: Sequence[Loop]) -> "Axes":
        assert len(loops) <= MAX_LONG_AXES
        strides = tuple(zip(*(loop.strides for loop in loops), strict=True))
        return Axes(rank=len(loops), length=tuple(loop.length for loop in loops), strides=strides)


@dataclass(frozen=True, kw_only=True)
class Copy(Parameters):
    header = "ei/ops/copy.h"

    source: View
    target: View
    element_bytes: int
    axes: Axes


def merged_loops(views: Sequence[View], axes: Iterable[int]) -> list[Loop]:
    """Loops over `axes`, outermost first, merged wherever every view allows it."""
    loops: list[Loop] = []
    for axis in axes:
        length, strides = views[0].shape[axis], tuple(view.strides[axis] for view in views)
        if length == 1:
            continue
        if loops and loops[-1].strides == tuple(stride * length for stride in strides):
            length *= loops.pop().length
        loops.append(Loop(length, strides))
    return loops


def loops_over(views: Sequence[View]) -> list[Loop]:
    """At least two loops, and otherwise the fewest, that visit the first view in memory order."""
    loops = merged_loops(views, views[0].order)
    return [Loop(1, (0,) * len(views))] * (2 - len(loops)) + loops


def copy_op(source: View, target: View) -> Copy:
    assert (source.shape, source.dtype) == (target.shape, target.dtype)
    *outer, inner = loops_over([target, source])
    if inner.strides[1] != 1:
        # The kernel transposes in registers when the source's unit stride comes second to last.
        outer.sort(key=lambda loop: loop.strides[1] == 1)
    *lengths, columns = at_most(loop.length for loop in (*outer, inner))
    if len(outer) > 1 and lengths[-1] < 4 <= lengths[-2] and columns <= 256:
        # The kernel has a fixed cost for each plane, and a pixel shuffle's would be two short rows.
        outer[-2:] = outer[-1], outer[-2]
    axes = Axes.of([*outer, inner])
    return Copy(source=source, target=target, element_bytes=source.dtype.itemsize, axes=axes)
