"""How an elementwise graph op is computed: by NumPy on constants, and by C++ on data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgeinfer.generator.graph import FLOAT, DType, Node, Shape, Tensor, format_shape
from edgeinfer.generator.ops.registry import FOLDINGS
from edgeinfer.generator.ops.source import Refusal, Source

BOOL: DType = np.dtype(np.bool_)

# A C++ expression in which {0}, {1}... are the operands and {T} is the result's type.
Template = str | Callable[[Node], str]


@dataclass(frozen=True)
class Formula:
    # On Vec and IntVec masks, for nodes of floats and truth values.
    vector: Template | None
    # On single elements, for nodes with integers.
    scalar: Template | None


FORMULAS: dict[str, Formula] = {}


def define(
    op: str,
    fold: Callable[..., Any] | None,
    vector: Template | None = None,
    scalar: Template | None = None,
) -> None:
    FORMULAS[op] = Formula(vector, scalar)
    if fold is not None:
        FOLDINGS[op] = lambda node: fold(*(tensor.data for tensor in operands(node)))


def operands(node: Node) -> list[Tensor]:
    return [tensor for tensor in node.inputs if tensor is not None]


def is_vectorised(node: Node) -> bool:
    if node.op in ("Quantize", "Dequantize") or (node.op == "Cast" and node.output.dtype == FLOAT):
        return True  # Integers are converted as they are loaded and stored.
    return all(tensor.dtype in (FLOAT, BOOL) for tensor in (*operands(node), node.output))


def broadcast_shape(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    axes = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    lengths = [set(axis) - {1} for axis in axes]
    if any(len(found) > 1 for found in lengths):
        got = " and ".join(map(format_shape, shapes))
        raise Refusal(f"expected shapes that broadcast, got {got}")
    return tuple(min(found, default=1) for found in lengths)


def apply(source: Source, op: str, *inputs: Tensor, dtype: DType | None = None) -> Tensor:
    """Emit an elementwise node whose inputs broadcast."""
    return source.emit(op, inputs, broadcast_shape(*(tensor.shape for tensor in inputs)), dtype)
