"""What a lowering works with: the views of tensors so far, and the list of calls to add to."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from edgeinfer.generator.graph import FLOAT, Array, Graph, Links, Node, Tensor
from edgeinfer.generator.ops import Activation
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.plan.arena import allocate
from edgeinfer.generator.plan.copy import copy_op
from edgeinfer.generator.plan.placement import Placement
from edgeinfer.generator.plan.weight_store import WeightStore
from edgeinfer.generator.program import (
    Argument,
    Call,
    Code,
    Learned,
    Parameters,
    Requirement,
    parts_of,
    substituted,
)
from edgeinfer.generator.symbolic import (
    Size,
    Symbol,
    greatest,
    is_positive,
    least,
    symbols_of,
    varies,
)
from edgeinfer.generator.view import Order, View
from edgeinfer.profiles import Profile


class Builder:
    def __init__(self, graph: Graph, profile: Profile, options: PlanOptions) -> None:
        self.graph = graph
        self.profile = profile
        self.options = options
        self.links = Links(graph)
        self.calls: list[Call] = []
        self.weights = WeightStore()
        self.assertions: dict[Code, None] = {}
        self.views: dict[Tensor, View] = {}
        # Where the graph's outputs belong, such as the caller's memory.
        self.destinations: Mapping[Tensor, View] = {}
        # As Call.taken, for the calls that are added now.
        self.taken = 1
        self.placement = Placement(graph, self.links, self.destinations, options)
        self.requirements: dict[int, Requirement] = {}
        # The sizes that are known so far.
        self.symbols = symbols_of(*(length for tensor in graph.inputs for length in tensor.shape))
        self.symbols.sort(key=lambda symbol: symbol.given_by == "state")
        self._copies: dict[tuple[Tensor, Order], View] = {}

    @contextmanager
    def inside(
        self, graph: Graph, destinations: Mapping[Tensor, View], taken: int
    ) -> Iterator[None]:
        """While the nodes of `graph` are lowered."""
        outside = self.graph, self.links, self.destinations, self.placement, self.taken
        self.graph, self.links, self.destinations = graph, Links(graph), destinations
        self.placement = Placement(graph, self.links, destinations, self.options)
        self.taken *= taken
        yield
        self.graph, self.links, self.destinations, self.placement, self.taken = outside

    def view(self, tensor: Tensor) -> View:
        """Where `tensor` is now, with whatever strides. A constant goes into the weights."""
        if tensor not in self.views:
            self.views[tensor] = self.weight(tensor.name, tensor.data)
        return self.views[tensor]

    def dense(self, node: Node, tensor: Tensor, order: Order | None = None) -> View:
        """`tensor` with no gaps and its axes in `order`, copied if need be."""
        order = order or tuple(range(len(tensor.shape)))
        if tensor.value is not None and order != tuple(sorted(order)):
            packed = self.weight(tensor.name, tensor.value.transpose(order))
            return packed.transposed(np.argsort(order).tolist())
        view = self.view(tensor)
        if view.is_dense(order):
            return view
        if (tensor, order) not in self._copies:
            self._copies[tensor, order] = allocate(tensor.name, view.shape, view.dtype, order)
            self.copy(node, tensor, view, self._copies[tensor, order])
        return self._copies[tensor, order]

    def contiguous(self, node: Node, tensor: Tensor, order: Order) -> View:
        """`tensor` with unit stride along the last axis of `order`; other strides are free."""
        if tensor.value is None and self.view(tensor).is_contiguous_along(order[-1]):
            return self.view(tensor)
        return self.dense(node, tensor, order)

    def output(
        self,
        tensor: Tensor,
        order: Order | None = None,
        *,
        dense: bool = False,
        spread: bool = False,
    ) -> View:
        """Where to write `tensor`. The last axis of `order` has unit stride.

        Other strides are free unless `dense`, so that the place can be part of a Concat's result.
        With `spread`, a pitch that would crowd the cache is widened.
        """
        order = order or tuple(range(len(tensor.shape)))
        view = self.placement.find(tensor, order, dense=dense, spread=spread)
        # The whole that it is a part of may have a size that is yet to be found.
        if view is None or not _symbols_in([view]) <= set(self.symbols):
            spread = spread and not dense
            view = allocate(tensor.name, tensor.shape, tensor.dtype, order, spread=spread)
        self.views[tensor] = view
        return view

    def alias(self, tensor: Tensor, view: View) -> None:
        """`tensor` is these elements of another tensor; nothing has to run."""
        self.views[tensor] = view

    def weight(
        self,
        name: str,
        value: Array | Callable[[], Array],
        *,
        sources: Sequence[Tensor | Array] = (),
        packing: str = "",
    ) -> View:
        """Store `value` in weights.bin in C order, once for the same `sources` and `packing`."""
        return self.weights.add(name, value, sources, packing)

    def learned(self, name: str, *numbers: float, function: str = "") -> Learned:
        return Learned(self.weight(name, np.array(numbers, FLOAT)), function)

    def require(self, condition: Code) -> None:
        """Have generated code assert something about the kernels on which a packing rests."""
        self.assertions[condition] = None

    def require_zero(self, node: Node, violation: int, need: str) -> None:
        """Have a context refuse the sizes at which `violation` is not zero."""
        violation *= self.taken
        if least(violation) or greatest(violation):
            text = f"{node.name!r} ({node.origins[0].op_type}) needs {need}"
            self.requirements.setdefault(violation, Requirement(violation, text))

    def copy(self, node: Node, tensor: Tensor, source: View, target: View) -> None:
        self.call(node, copy_op(source, target), "copy", [(tensor, source)], [(tensor, target)])

    def call(
        self,
        node: Node,
        op: Parameters,
        kernel: str,
        reads: Sequence[tuple[Tensor, View]],
        writes: Sequence[tuple[Tensor, View]],
        *,
        takes_empty: bool = False,
        **details: Any,
    ) -> Call:
        """Add a layer; `details` are further fields of Call. Each view has its tensor's shape.

        A layer is skipped at sizes where it writes nothing. Where it writes something, an empty
        input is an error unless the kernel `takes_empty` ones.
        """

        def stored(part: Argument) -> Argument:
            if not (isinstance(part, Activation) and part.is_learned):
                return part
            return self.learned(f"{node.name}:{part.kind}", *part.parameters, function=part.kind)

        op = cast(Parameters, substituted(op, stored))
        details.setdefault("dram_bytes", sum(tensor.nbytes for tensor, _ in [*reads, *writes]))
        call = Call(node.origins, op, kernel, list(reads), list(writes), **details)
        call.scratch_bytes = greatest(call.scratch_bytes)
        call.conditions = () if call.finds else _not_empty([view for _, view in writes])
        needed = _symbols_in([*call.views(), *parts_of(op)])
        assert needed <= {*self.symbols, call.finds}, f"{node.name} precedes a size that it needs"
        for tensor, view in () if takes_empty else reads:
            if lengths := [n for n in _not_empty([view]) if n not in call.conditions]:
                runs, has_input = (
                    math.prod(map(is_positive, n)) for n in (call.conditions, lengths)
                )
                self.require_zero(node, runs * (1 - has_input), f"{tensor.name!r} not to be empty")
        if varies(self.taken):
            call.taken, call.conditions = self.taken, (self.taken, *call.conditions)
        assert op.uses_scratch or not call.scratch_bytes, op.struct
        self.calls.append(call)
        return call


def _symbols_in(parts: Iterable[Argument]) -> set[Symbol]:
    numbers = ((*p.shape, *p.strides, p.offset) if isinstance(p, View) else (p,) for p in parts)
    return set(symbols_of(*(n for each in numbers for n in each if isinstance(n, Size))))


def _not_empty(views: Sequence[View]) -> tuple[int, ...]:
    """Sizes that are all positive just when the views have an element between them."""
    lengths = views[0].shape if len(views) == 1 else [sum(view.size for view in views)]
    return tuple(dict.fromkeys(n for n in lengths if varies(n) and least(n) < 1))
