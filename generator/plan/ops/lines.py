"""How kernels that work along some axes of a strided view walk the others (ei/ops/axes.h)."""

from collections.abc import Collection, Sequence

from edgeinfer.generator.plan.copy import Loop, merged_loops
from edgeinfer.generator.view import Order, View


def other_loops(views: Sequence[View], axes: Collection[int]) -> list[Loop]:
    """Loops over all but `axes`, in the first view's memory order."""
    return merged_loops(views, (axis for axis in views[0].order if axis not in axes))


def split_run(nest: list[Loop], strides: tuple[int, ...] = (1, 1)) -> tuple[list[Loop], int]:
    """The outer loops, and the length of the innermost if it is contiguous."""
    if nest and nest[-1].strides == strides:
        return nest[:-1], nest[-1].length
    return nest, 1


def memory_order(view: View) -> Order:
    """As View.order, but ending in an axis longer than one: its stride is the one that counts."""
    long = [axis for axis in view.order if view.shape[axis] != 1]
    return ending_in(view.order, long[-1:])


def ending_in(order: Order, last: Sequence[int]) -> Order:
    return (*(axis for axis in order if axis not in last), *last)
