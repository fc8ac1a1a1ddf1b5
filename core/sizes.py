"""Shapes at given sizes, from the formulas in a manifest."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence

from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest, TensorInfo

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def value_of(formula: str, sizes: Mapping[str, int]) -> int:
    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                return sizes[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, sign, right):
                return _OPERATORS[type(sign)](value(left), value(right))
            case ast.Call(ast.Name("min" | "max" as name), arguments):
                return (min if name == "min" else max)(map(value, arguments))
        raise SyntaxError(formula)

    try:
        return value(ast.parse(formula, mode="eval").body)
    except (SyntaxError, LookupError, ArithmeticError, ValueError) as error:
        raise UsageError(f"The manifest's size {formula!r} is damaged. Build it again.") from error


def at_sizes(info: TensorInfo, sizes: Mapping[str, int]) -> TensorInfo:
    if info.sizes is None:
        return info
    shape = tuple(value_of(formula, sizes) for formula in info.sizes)
    return TensorInfo(name=info.name, shape=shape, dtype=info.dtype)


def sizes_in(shapes: Mapping[str, Sequence[int]], infos: Sequence[TensorInfo]) -> dict[str, int]:
    """The sizes that these shapes of inputs give."""
    return {
        size: length
        for info in infos
        if info.sizes and info.name in shapes
        for size, length in zip(info.sizes, shapes[info.name], strict=True)
        if not size.isdigit()
    }


def sizes_to_check(manifest: Manifest, given: Mapping[str, Sequence[int]]) -> list[dict[str, int]]:
    """The manifest's samples, or one choice that agrees with the `given` shapes if any varies."""
    if not (known := sizes_in(given, manifest.inputs)):
        return list(manifest.sample_sizes) or [{}]
    return [first_sizes(manifest) | known]


def is_first(manifest: Manifest, sizes: Mapping[str, int]) -> bool:
    """Whether the state is at its least, as in a new context."""
    kept = (size for size in manifest.sizes if size.given_by == "state")
    return all(sizes.get(size.name, size.least) == size.least for size in kept)


def first_sizes(manifest: Manifest) -> dict[str, int]:
    """The greatest that a new context takes."""
    return next((each for each in manifest.sample_sizes if is_first(manifest, each)), {})


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())
