"""Orders a program's symbols, and finds sizes that meet its requirements."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from edgeinfer.core.errors import ModelError
from edgeinfer.generator import ops
from edgeinfer.generator.graph import Array, Graph, all_nodes, is_a
from edgeinfer.generator.program import Requirement, SizeTable
from edgeinfer.generator.symbolic import Symbol, evaluate, symbols_of

_SEEDED_SAMPLES = 3
# Values of one symbol that are looked at, and partial choices that are tried.
_MOST_VALUES, _MOST_TRIES = 1 << 18, 4096

_Choice = dict[Symbol, int]


def size_table(
    graph: Graph, symbols: Sequence[Symbol], requirements: Collection[Requirement]
) -> SizeTable:
    """`symbols` are in the order in which an inference learns them."""
    shaping = symbols_of(*(length for tensor in graph.inputs for length in tensor.shape))
    given = [symbol for symbol in symbols if symbol in shaping]
    at_start = {symbol: symbol.least for symbol in symbols if symbol.given_by == "state"}
    hidden = {symbol: value for symbol, value in at_start.items() if symbol not in given}
    choices = [node.op for node in all_nodes(graph) if is_a(node, ops.If)]
    choosers = {op.finds for op in choices if op.finds}
    by_input = {op.steering.input: op for op in reversed(choices) if op.steering}
    steering = {op.finds: op.steering for op in by_input.values() if op.finds and op.steering}
    known = {*given, *at_start, *choosers}
    early = [each for each in requirements if known.issuperset(symbols_of(each.violation))]
    table = SizeTable(tuple(symbols), tuple(requirements), steering=steering)
    if not given and not steering:
        return table

    def search(order: Callable[[Array], Array], fixed: _Choice) -> _Choice | None:
        """Sizes that suit the branches in `fixed`, and whichever others the data may take."""
        found = _Search(given, early, choosers - fixed.keys(), order).extend(hidden | fixed)
        if found is None:
            return None
        return {symbol: found[symbol] for symbol in given} | {s: fixed[s] for s in steering}

    def down(values: Array) -> Array:
        return values[::-1]

    def up(values: Array) -> Array:
        return values

    then, otherwise = dict.fromkeys(steering, 1), dict.fromkeys(steering, 0)
    if search(down, then) is None and search(down, otherwise) is None:
        # No sizes suit all the branches that the data may take.
        early = [
            r for r in early if (choosers - steering.keys()).isdisjoint(symbols_of(r.violation))
        ]
    tops = [search(down, fixed) for fixed in (then, otherwise)]
    firsts = [search(down, at_start | fixed) for fixed in (otherwise, then)]
    first = next(filter(None, firsts), None)
    bottom = search(up, otherwise) or search(up, then)
    ends = list(filter(None, (*tops, first, bottom)))
    for symbol in given:
        if not first or len({each[symbol] for each in ends}) == 1:
            about = [r for r in early if not first or symbol in symbols_of(r.violation)]
            raise ModelError(
                f"The size {symbol.name} cannot vary from {symbol.least} to {symbol.most}: "
                f"{'; '.join(each.text for each in about[:3])}. Give --shape another range, or "
                "one size."
            )
    random = np.random.default_rng(0)
    seeded = (search(random.permutation, (then, otherwise)[n % 2]) for n in range(_SEEDED_SAMPLES))
    samples = {tuple(each.values()): each for each in (*ends, *filter(None, seeded))}
    return replace(table, samples=tuple(samples.values()))


class _Search:
    def __init__(
        self,
        symbols: Sequence[Symbol],
        requirements: Sequence[Requirement],
        choosers: set[Symbol],
        order: Callable[[Array], Array],
    ) -> None:
        self._symbols, self._order, self._tries = symbols, order, 0
        # Each requirement once for each way that its branches can go.
        self._needs = []
        for each in requirements:
            needed = set(symbols_of(each.violation))
            for values in itertools.product((0, 1), repeat=len(free := needed & choosers)):
                self._needs.append(
                    (needed - free, each.violation, dict(zip(free, values, strict=True)))
                )

    def extend(self, chosen: _Choice) -> _Choice | None:
        symbol = next((each for each in self._symbols if each not in chosen), None)
        if symbol is None:
            is_met = all(evaluate(each, chosen | ways) == 0 for _, each, ways in self._needs)
            return chosen if is_met else None
        low = np.arange(symbol.least, min(symbol.least + _MOST_VALUES, symbol.most))
        values = np.union1d(low, symbol.most - (low - symbol.least))
        for needed, violation, ways in self._needs:
            if needed - chosen.keys() == {symbol}:
                values = values[evaluate(violation, {**chosen, **ways, symbol: values}) == 0]
        for value in self._order(values)[:_MOST_TRIES].tolist():
            self._tries += 1
            if self._tries > _MOST_TRIES:
                break
            if (found := self.extend(chosen | {symbol: value})) is not None:
                return found
        return None
