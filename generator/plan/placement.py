"""Finds where a tensor will be needed, so that its writer can put it there at once.

A tensor that a Concat reads belongs in a part of the Concat's result, and one that becomes an
output in the caller's memory, even if Reshapes and Transposes lie between. The nodes on the way
then find their inputs in place and emit nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Shape, Tensor, is_a
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.plan.arena import allocate
from edgeinfer.generator.symbolic import greatest
from edgeinfer.generator.view import Order, View

# Concats inside Concats; the bound keeps recursion shallow.
_MAX_DEPTH = 100


@dataclass(frozen=True)
class _Home:
    """The tensor is all of this Reshape's or Transpose's result, or a part of this Concat's."""

    node: Node
    start: int = 0


def reshaped_order(shape: Shape, order: Order, new_shape: Shape) -> Order:
    """The order nearest to `order` in which a tensor of `new_shape` can be viewed as `shape`."""
    depth = {axis: position for position, axis in enumerate(order)}
    old = iter(axis for axis, length in enumerate(shape) if length != 1)
    # Runs of new axes that hold the same elements as a run of old ones, by its innermost axis.
    groups: list[tuple[int, list[int]]] = []
    old_size = new_size = 1
    innermost, axes = -1, []
    for axis, length in enumerate(new_shape):
        axes.append(axis)
        new_size *= length
        while greatest(old_size) < greatest(new_size) and (taken := next(old, None)) is not None:
            old_size *= shape[taken]
            innermost = max(innermost, depth[taken])
        if old_size == new_size:
            groups.append((innermost, axes))
            innermost, axes = -1, []
    groups.append((len(order), axes))
    return tuple(axis for _, axes in sorted(groups) for axis in axes)


def _suits(view: View, order: Order) -> bool:
    if order and not view.is_contiguous_along(order[-1]):
        return False
    long = [axis for axis in order if view.shape[axis] != 1]
    return long == [axis for axis in view.order if view.shape[axis] != 1]


def _whole_of(parts: list[Tensor], axis: int, links: Links) -> tuple[Tensor, int] | None:
    """The tensor that the first of `parts` were split from, in order, and how many they are."""
    whole, covered = None, 0
    for count, part in enumerate(parts, 1):
        node = links.writer.get(part)
        if not is_a(node, ops.Slice) or whole not in (None, node.input(0)):
            return None
        whole = node.input(0)
        starts, steps = node.op.starts, node.op.steps
        if starts[axis] != covered or set(steps) != {1}:
            return None
        covered += part.shape[axis]
        if (*part.shape[:axis], covered, *part.shape[axis + 1 :]) == whole.shape:
            return whole, count
    return None


def _find_homes(nodes: list[Node], links: Links) -> dict[Tensor, _Home]:
    """Where several would do, the earliest reader's."""
    homes: dict[Tensor, _Home] = {}
    for node in reversed(nodes):
        if is_a(node, ops.Reshape, ops.Transpose):
            if node.output in homes or node.output in links.outputs:
                homes[node.input(0)] = _Home(node)
        elif is_a(node, ops.Concat):
            axis, start = node.op.axis, 0
            parts = [part for part in node.inputs if part]
            while parts:
                tensor, count = _whole_of(parts, axis, links) or (parts[0], 1)
                homes[tensor] = _Home(node, start)
                start += tensor.shape[axis]
                del parts[:count]
    return homes


class Placement:
    def __init__(
        self, graph: Graph, links: Links, destinations: Mapping[Tensor, View], options: PlanOptions
    ) -> None:
        self._destinations = destinations
        enabled = options.enabled("concat_in_place")
        self._homes = _find_homes(graph.nodes, links) if enabled else {}
        # The results of Concats that a part has been placed in.
        self.reserved: dict[Tensor, View] = {}

    def find(self, tensor: Tensor, order: Order, *, dense: bool, spread: bool) -> View | None:
        view = self._place(tensor, order, spread and not dense, _MAX_DEPTH)
        return view if view and (view.is_dense(order) if dense else _suits(view, order)) else None

    def _place(self, tensor: Tensor, order: Order, spread: bool, depth: int) -> View | None:
        if destination := self._destinations.get(tensor):
            return destination
        home = self._homes.get(tensor)
        if home is None or depth == 0:
            return None
        node, result = home.node, home.node.output
        if is_a(node, ops.Concat):
            axis = node.op.axis
            whole = self._reserve(result, order, spread, depth - 1)
            return whole.sliced(axis, home.start, tensor.shape[axis])
        if is_a(node, ops.Transpose):
            back = [node.op.perm.index(axis) for axis in range(len(order))]
            view = self._place(result, tuple(back[axis] for axis in order), spread, depth - 1)
            return view and view.transposed(back)
        order = reshaped_order(tensor.shape, order, result.shape)
        view = self._place(result, order, False, depth - 1)
        return view and view.reshaped(tensor.shape)

    def _reserve(self, result: Tensor, order: Order, spread: bool, depth: int) -> View:
        """The first part to be written settles the layout of the whole."""
        if result not in self.reserved:
            view = self._place(result, order, spread, depth)
            if view is None or not (_suits(view, order) or result in self._destinations):
                view = allocate(result.name, result.shape, result.dtype, order, spread=spread)
            self.reserved[result] = view
        return self.reserved[result]
