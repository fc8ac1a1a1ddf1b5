"""Sizes that vary: integer polynomials over bounded symbols, quotients, minima and maxima.

A `Size` stands wherever a length or a stride does, and arithmetic that cancels gives a plain int.
`a == b` means that the two are the same formula, and so equal at every size; code that finds them
unequal must take a path that suits any values. `a < b` must hold at every size or at none. When it
does not, or when one number is needed, `Varies` is raised, and the build refuses the node.
"""

from __future__ import annotations

import itertools
import keyword
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np

# Combinations of sizes that are tried to find a formula's exact bounds.
_MOST_POINTS = 1 << 21


class Varies(Exception):
    """Something that must be settled at build time depends on a size."""


@dataclass(frozen=True)
class Symbol:
    """A size that is given at run time."""

    name: str
    least: int
    most: int
    # By an input's shape, by the context's state, or by a layer from its data.
    given_by: Literal["input", "state", "data"] = "input"
    # What gives it, in words for an error message.
    source: str = ""

    @property
    def size(self) -> int:
        return self.least if self.least == self.most else Size({(self,): 1})

    @property
    def key(self) -> str:
        return self.name


@dataclass(frozen=True)
class _Applied:
    function: Literal["//", "min", "max"]
    left: int
    right: int
    least: int = field(compare=False)
    most: int = field(compare=False)

    @cached_property
    def key(self) -> str:
        return f"~{self.function}({self.left}, {self.right})"


_Factor = Symbol | _Applied
_Product = tuple[_Factor, ...]
_Terms = Mapping[_Product, int]

# To the type checker a Size is an int, so that shapes keep one type.
if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object


class Size(_Integer):
    # NumPy's scalars then leave their arithmetic with a Size to its methods.
    __array_priority__ = 100

    def __new__(cls, terms: _Terms) -> Size:
        return super().__new__(cls)

    def __init__(self, terms: _Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: _rank(term[0])))
        self._hash = hash(tuple(self.terms.items()))

    def __getnewargs__(self) -> Any:
        return (self.terms,)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self._hash == other._hash and self.terms == other.terms

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return formula(self)

    def __format__(self, _: str) -> str:
        return formula(self)

    def __add__(self, other: int) -> int:
        return _sum([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: int) -> int:
        theirs = _terms(other).items()
        return _sum((_times(a, b), m * n) for a, m in self.terms.items() for b, n in theirs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> int:
        return self * -1

    def __abs__(self) -> int:
        return larger(self, -self)

    def __sub__(self, other: int) -> int:
        return self + -other

    def __rsub__(self, other: int) -> int:
        return -self + other

    def __floordiv__(self, other: int) -> int:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: int) -> int:
        return _floor_divide(other, self)

    def __mod__(self, other: int) -> int:
        return self - self // other * other

    def __rmod__(self, other: int) -> int:
        return other - other // self * self

    def __lt__(self, other: int) -> bool:
        return _is_less(self, other)

    def __gt__(self, other: int) -> bool:
        return _is_less(other, self)

    def __le__(self, other: int) -> bool:
        return not _is_less(other, self)

    def __ge__(self, other: int) -> bool:
        return not _is_less(self, other)

    def _refuse(self, *_: object) -> NoReturn:
        raise Varies(f"expected a fixed size, got {described(self)}")

    __int__ = __index__ = __float__ = __truediv__ = __rtruediv__ = _refuse


def symbol_name(wanted: str, others: Iterable[Symbol]) -> str:
    """A name of its own, which is a plain word in a formula."""
    base = "_".join(re.findall("[A-Za-z0-9]+", wanted))[-40:].lstrip("_")
    if not base[:1].isalpha() or keyword.iskeyword(base) or base in ("min", "max"):
        base = f"size_{base}".rstrip("_")
    taken = {symbol.name.lower() for symbol in others}
    names = itertools.chain([base], (f"{base}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name.lower() not in taken)


def varies(*sizes: object) -> bool:
    return any(isinstance(size, Size) for size in sizes)


def least(size: int) -> int:
    """No value of `size` is lower."""
    return _bounds(size)[0] if isinstance(size, Size) else size


def greatest(size: int) -> int:
    """No value of `size` is higher."""
    return _bounds(size)[1] if isinstance(size, Size) else size


def at_most(shape: Iterable[int]) -> tuple[int, ...]:
    return tuple(map(greatest, shape))


def smaller(a: int, b: int) -> int:
    if greatest(a - b) <= 0 or least(a - b) >= 0:
        return a if greatest(a - b) <= 0 else b
    a, b = sorted((a, b), key=str, reverse=True)
    return _applied("min", a, b, min(least(a), least(b)), min(greatest(a), greatest(b)))


def larger(a: int, b: int) -> int:
    if greatest(a - b) <= 0 or least(a - b) >= 0:
        return b if greatest(a - b) <= 0 else a
    a, b = sorted((a, b), key=str, reverse=True)
    return _applied("max", a, b, max(least(a), least(b)), max(greatest(a), greatest(b)))


def is_positive(size: int) -> int:
    """1 or 0, which may vary too."""
    return smaller(larger(size, 0), 1)


def exact_quotient(dividend: int, divisor: int) -> int | None:
    """The formula that gives `dividend` when it is multiplied by `divisor`, if there is one."""
    if not varies(dividend, divisor):
        return None if dividend % divisor else dividend // divisor
    (lead, scale), *_ = _terms(divisor).items()
    quotient = 0
    while dividend != 0:
        (product, count), *_ = _terms(dividend).items()
        if count % scale or Counter(lead) - Counter(product):
            return None
        step = _sum([(tuple((Counter(product) - Counter(lead)).elements()), count // scale)])
        quotient, dividend = quotient + step, dividend - step * divisor
    return quotient


def symbols_of(*sizes: int) -> list[Symbol]:
    found: dict[Symbol, None] = {}
    for size in sizes:
        for factor in (factor for product in _terms(size) for factor in product):
            inner = [factor] if isinstance(factor, Symbol) else _symbols_inside(factor)
            found |= dict.fromkeys(inner)
    return list(found)


def kept_symbol(length: int) -> Symbol | None:
    """The size that an input's axis has, if the context keeps that with the state."""
    return next((each for each in symbols_of(length) if each.given_by == "state"), None)


def evaluate(size: int, values: Mapping[Symbol, Any]) -> Any:
    """`values` are numbers, or arrays of them that broadcast."""

    def value(factor: _Factor) -> Any:
        if isinstance(factor, Symbol):
            return values[factor]
        function = {"//": np.floor_divide, "min": np.minimum, "max": np.maximum}[factor.function]
        return function(evaluate(factor.left, values), evaluate(factor.right, values))

    return sum(n * math.prod(map(value, product)) for product, n in _terms(size).items())


def magnitude(size: int) -> int:
    """No number on the way to `size` is further from zero."""
    total = inner = 0
    for product, count in _terms(size).items():
        total += abs(count) * math.prod(max(-each.least, each.most, 1) for each in product)
        for each in product:
            if isinstance(each, _Applied):
                inner = max(inner, magnitude(each.left), magnitude(each.right))
    return max(total, inner)


def formula(
    size: int, name: Callable[[Symbol], str] = lambda symbol: symbol.name, *, cpp: bool = False
) -> str:
    """In Python, or else in C++ on ints with the functions of ei/runtime/sizes.h."""

    def operand(part: int) -> str:
        text = formula(part, name, cpp=cpp)
        return f"({text})" if " " in text else text

    def factor_text(factor: _Factor, is_alone: bool) -> str:
        if isinstance(factor, Symbol):
            return name(factor)
        left, right = factor.left, factor.right
        if factor.function == "//" and not (cpp and least(left) < 0):
            text = f"{operand(left)} {'/' if cpp else '//'} {operand(right)}"
            return text if is_alone else f"({text})"
        function = _IN_CPP[factor.function] if cpp else factor.function
        return f"{function}({formula(left, name, cpp=cpp)}, {formula(right, name, cpp=cpp)})"

    text = ""
    for product, count in _terms(size).items():
        words = [str(abs(count))] * (abs(count) != 1 or not product)
        words += (factor_text(factor, len(product) == 1 == count) for factor in product)
        sign = (" - " if count < 0 else " + ") if text else "-" * (count < 0)
        text += sign + " * ".join(words)
    return text


def described(size: int) -> str:
    return f"{size} (from {least(size)} to {greatest(size)})" if varies(size) else str(size)


_IN_CPP = {"//": "runtime::floor_divide", "min": "runtime::smaller", "max": "runtime::larger"}


def _terms(size: int) -> _Terms:
    if isinstance(size, Size):
        return size.terms
    if not isinstance(size, int | np.integer):
        raise Varies(f"expected a fixed size, to be combined with {size}")
    return {(): int(size)}


def _rank(product: _Product) -> tuple[int, list[str]]:
    """An order of terms that multiplication keeps, as long division needs."""
    return -len(product), [factor.key for factor in product]


def _times(a: _Product, b: _Product) -> _Product:
    return tuple(sorted(a + b, key=lambda factor: factor.key))


def _sum(terms: Iterable[tuple[_Product, int]]) -> int:
    total: Counter[_Product] = Counter()
    for product, count in terms:
        total[product] += count
    kept = {product: count for product, count in total.items() if count}
    return Size(kept) if any(kept) else kept.get((), 0)


def _symbols_inside(factor: _Applied) -> list[Symbol]:
    return symbols_of(factor.left, factor.right)


def _applied(function: Any, left: int, right: int, low: int, high: int) -> int:
    return low if low == high else Size({(_Applied(function, left, right, low, high),): 1})


def _is_less(a: int, b: int) -> bool:
    if greatest(a - b) < 0 or least(a - b) >= 0:
        return greatest(a - b) < 0
    raise Varies(
        f"expected {described(a)} to be less than {described(b)} at every size or at none; "
        "narrow the range"
    )


def _floor_divide(dividend: int, divisor: int) -> int:
    if divisor == 0:
        raise ZeroDivisionError("a size is divided by zero")
    if (exact := exact_quotient(dividend, divisor)) is not None:
        return exact
    if greatest(divisor) < 0:
        return -dividend // -divisor
    if least(divisor) < 1:
        raise Varies(f"expected a divisor that is never 0, got {described(divisor)}")
    whole = 0
    if not varies(divisor):
        # One spelling for each quotient, so that two paths to one size give one formula.
        terms = _terms(dividend).items()
        whole = _sum((p, n // divisor) for p, n in terms if not p or n % divisor == 0)
        dividend -= whole * divisor
        if not isinstance(dividend, Size):
            return whole
        if (common := math.gcd(divisor, *(n for p, n in dividend.terms.items() if p))) > 1:
            reduced = _sum((p, n // common) for p, n in dividend.terms.items())
            return whole + reduced // (divisor // common)
        for product, count in dividend.terms.items():
            match product, count:
                case (_Applied("//", left, int(right)),), 1:
                    rest = dividend - Size({product: 1})
                    return whole + (left + rest * right) // (right * divisor)
    ends = [a // b for a in _ends(dividend) for b in _ends(divisor)]
    return whole + _applied("//", dividend, divisor, min(ends), max(ends))


def _ends(size: int) -> tuple[int, int]:
    return least(size), greatest(size)


@lru_cache(maxsize=1 << 14)
def _bounds(size: Size) -> tuple[int, int]:
    # With each factor counted from its least value, a term is least at 0 and greatest at the top.
    shifted: Counter[_Product] = Counter()
    for product, count in size.terms.items():
        parts: list[tuple[_Product, int]] = [((), count)]
        for factor in product:
            parts = [x for p, n in parts for x in (((*p, factor), n), (p, n * factor.least))]
        for part, number in parts:
            shifted[part] += number
    start = shifted.pop((), 0)
    reaches = [n * math.prod(f.most - f.least for f in part) for part, n in shifted.items()]
    low, high = sum(min(n, 0) for n in reaches), sum(max(n, 0) for n in reaches)
    if (not low or not high) and _only_grows(size):
        return start + low, start + high
    return _bounds_by_trial(size) or (start + low, start + high)


def _only_grows(size: Size) -> bool:
    """Whether all its factors are least together, and greatest together."""
    return all(
        isinstance(factor, Symbol)
        or (
            isinstance(factor.left, Size)
            and not varies(factor.right)
            and all(count > 0 for product, count in factor.left.terms.items() if product)
            and _only_grows(factor.left)
        )
        for product in size.terms
        for factor in product
    )


def _bounds_by_trial(size: Size) -> tuple[int, int] | None:
    """A formula that is linear in a symbol has its bounds at that symbol's ends."""
    curved = {
        symbol
        for product in size.terms
        for factor, power in Counter(product).items()
        if power > 1 or isinstance(factor, _Applied)
        for symbol in symbols_of(Size({(factor,): 1}))
    }
    symbols = symbols_of(size)
    points = math.prod(each.most - each.least + 1 if each in curved else 2 for each in symbols)
    if points > _MOST_POINTS or magnitude(size) >> 62:
        return None
    axes = (np.arange(s.least, s.most + 1) if s in curved else [s.least, s.most] for s in symbols)
    values = evaluate(size, dict(zip(symbols, np.ix_(*axes), strict=True)))
    return int(values.min()), int(values.max())
