"""Sizes that vary, as generated code spells them."""

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.emit.text import RESERVED, int_literal
from edgeinfer.generator.symbolic import Symbol, formula, magnitude, varies


def size_name(symbol: Symbol) -> str:
    """A member of the generated struct Sizes."""
    name = symbol.name.lower()
    return f"{name}_" if name in RESERVED or name == "values" else name


def number(size: int) -> str:
    """A literal, or an expression of type int."""
    if not varies(size):
        return int_literal(size)
    if magnitude(size) >= 1 << 31:
        raise ModelError(f"The size {size} may not fit in 32 bits. Give --shape narrower ranges.")
    return formula(size, lambda symbol: f"sizes.{size_name(symbol)}", cpp=True)
