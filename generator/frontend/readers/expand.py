"""Operators that repeat elements."""

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.agreement import broadcasting
from edgeinfer.generator.frontend.readers.operands import broadcast_shape, reshape
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Tensor, format_shape
from edgeinfer.generator.symbolic import least


@reads("Expand", limits="Constant shape.")
def read_expand(source: Source) -> Tensor:
    asked = source.sizes(1, "shape")
    (x,) = broadcasting(source, [source.input(0)], asked)
    shape = broadcast_shape(x.shape, asked)
    return x if shape == x.shape else source.emit(ops.Expand(), [x], shape)


@reads("Tile", limits="Constant repeats.")
def read_tile(source: Source) -> Tensor:
    x, repeats = source.input(0), source.sizes(1, "repeats")
    if len(repeats) != len(x.shape) or min(map(least, repeats), default=0) < 0:
        raise Refusal(
            f"expected a count for each axis of {format_shape(x.shape)}, got {list(repeats)}"
        )
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = reshape(source, x, tuple(n for length in x.shape for n in (1, length)))
    tiles = source.emit(ops.Expand(), [spaced], tuple(n for pair in pairs for n in pair))
    return reshape(source, tiles, tuple(count * length for count, length in pairs))
