"""The sizes that nodes take from their data, and the bounds on them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BOOL, Node, Origin, Tensor, is_a
from edgeinfer.generator.ops import Function
from edgeinfer.generator.symbolic import Symbol, greatest, least, symbol_name

_ANY = -math.inf, math.inf
# Nodes that are followed back from a length.
_MOST_STEPS = 12


@dataclass
class DataSizes:
    # Of --bound, by node.
    bounds: Mapping[str, int] = field(default_factory=dict)
    symbols: list[Symbol] = field(default_factory=list)
    used_bounds: set[str] = field(default_factory=set)
    # Exporters repeat a NonZero for each use of its mask. One result gives them all one size.
    results: dict[tuple[object, ...], Tensor] = field(default_factory=dict)
    writers: dict[Tensor, Node] = field(default_factory=dict)

    def declared(self, origin: Origin) -> int | None:
        names = [name for name in self.bounds if origin.is_covered_by(name)]
        self.used_bounds.update(names)
        return min((self.bounds[name] for name in names), default=None)

    def new(self, origin: Origin, low: int, most: int) -> Symbol:
        """It has two values at least, and so is never taken for a number."""
        name, source = symbol_name(origin.name, self.symbols), f"{origin.name!r} ({origin.op_type})"
        self.symbols.append(Symbol(name, min(low, most - 1), most, "data", source))
        return self.symbols[-1]

    def note(self, nodes: Sequence[Node]) -> None:
        self.writers.update((tensor, node) for node in nodes for tensor in node.outputs)

    def extremes(self, tensor: Tensor, steps: int = _MOST_STEPS) -> tuple[float, float]:
        """No value of `tensor` lies outside these, unless it has overflowed or is NaN."""
        if tensor.value is not None and tensor.size:
            low, high = tensor.value.min().item(), tensor.value.max().item()
            return (low, high) if low <= high else _ANY
        if tensor.formulas is not None and tensor.dtype.kind == "i":
            return min(map(least, tensor.formulas.flat)), max(map(greatest, tensor.formulas.flat))
        if tensor.dtype == BOOL:
            return 0, 1
        if steps == 0 or (node := self.writers.get(tensor)) is None or not node.operands:
            return _ANY
        return _of_result(node, (self.extremes(each, steps - 1) for each in node.operands))


def _of_result(node: Node, operands: Iterator[tuple[float, float]]) -> tuple[float, float]:
    if is_a(node, *ops.VIEWS, ops.Expand):
        return next(operands)
    if is_a(node, ops.ArgBest):
        return 0, greatest(node.input(0).shape[node.op.axis]) - 1
    if is_a(node, ops.Cast) and node.output.dtype.kind in "if" and node.output.dtype.itemsize > 2:
        low, high = next(operands)
        # An infinity stays as it is.
        return low - (low % 1 if math.isfinite(low) else 0), high + (high < 0)
    if is_a(node, ops.Activation) and node.op.kind == "clip":
        low, high = (min(max(end, node.op.alpha), node.op.beta) for end in next(operands))
        return low, high
    if is_a(node, ops.Reduce) and node.op.kind in ("max", "min"):
        return next(operands)
    if is_a(node, ops.Reduce) and node.op.kind == "sum":
        count = greatest(math.prod(node.input(0).shape[axis] for axis in node.op.axes))
        low, high = next(operands)
        return min(low, 0) * count, max(high, 0) * count
    if node.op in (Function.MAX, Function.MIN, Function.ADD):
        combine = max if node.op == Function.MAX else min if node.op == Function.MIN else math.fsum
        lows, highs = zip(*operands, strict=True)
        return combine(lows), combine(highs)
    return _ANY
