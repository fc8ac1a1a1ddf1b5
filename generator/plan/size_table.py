"""Orders a program's symbols, and finds sizes that meet its requirements."""

from collections.abc import Callable, Sequence

import numpy as np

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.graph import Array
from edgeinfer.generator.program import Requirement, SizeTable
from edgeinfer.generator.symbolic import Symbol, evaluate, symbols_of

_SEEDED_SAMPLES = 3
# Values of one symbol that are looked at, and partial choices that are tried.
_MOST_VALUES, _MOST_TRIES = 1 << 18, 4096

_Choice = dict[Symbol, int]


def size_table(symbols: Sequence[Symbol], requirements: Sequence[Requirement]) -> SizeTable:
    """`symbols` are in the order in which an inference learns them."""
    given = [symbol for symbol in symbols if symbol.given_by == "input"]
    at_start = {symbol: symbol.least for symbol in symbols if symbol.given_by == "state"}
    early = [r for r in requirements if set(symbols_of(r.violation)) <= {*given, *at_start}]
    if not given:
        return SizeTable(tuple(symbols), tuple(requirements))

    def search(order: Callable[[Array], Array]) -> _Choice | None:
        found = _Search(given, early, order).extend(at_start)
        return found and {symbol: found[symbol] for symbol in given}

    top, bottom = search(lambda values: values[::-1]), search(lambda values: values)
    for symbol in given:
        if not top or not bottom or top[symbol] == bottom[symbol]:
            about = [r for r in early if not top or symbol in symbols_of(r.violation)]
            raise ModelError(
                f"The size {symbol.name} cannot vary from {symbol.least} to {symbol.most}: "
                f"{'; '.join(each.text for each in about[:3])}. Give --shape another range, or "
                "one size."
            )
    assert top and bottom
    random = np.random.default_rng(0)
    seeded = filter(None, (search(random.permutation) for _ in range(_SEEDED_SAMPLES)))
    samples = {tuple(each.values()): each for each in (top, bottom, *seeded)}
    return SizeTable(tuple(symbols), tuple(requirements), tuple(samples.values()))


class _Search:
    def __init__(
        self,
        symbols: Sequence[Symbol],
        requirements: Sequence[Requirement],
        order: Callable[[Array], Array],
    ) -> None:
        self._symbols, self._order, self._tries = symbols, order, 0
        self._needs = [(set(symbols_of(each.violation)), each.violation) for each in requirements]

    def extend(self, chosen: _Choice) -> _Choice | None:
        symbol = next((each for each in self._symbols if each not in chosen), None)
        if symbol is None:
            return chosen
        low = np.arange(symbol.least, min(symbol.least + _MOST_VALUES, symbol.most))
        values = np.union1d(low, symbol.most - (low - symbol.least))
        for needed, violation in self._needs:
            if needed - chosen.keys() == {symbol}:
                values = values[evaluate(violation, {**chosen, symbol: values}) == 0]
        for value in self._order(values)[:_MOST_TRIES].tolist():
            self._tries += 1
            if self._tries > _MOST_TRIES:
                break
            if found := self.extend(chosen | {symbol: value}):
                return found
        return None
