"""Operators that reorder axes."""

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.agreement import assumed
from edgeinfer.generator.frontend.readers.operands import reshape, transpose
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Shape, Tensor, format_shape


@reads("Transpose")
def read_transpose(source: Source) -> Tensor:
    x = source.input(0)
    axes = range(len(x.shape))
    perm = source.attribute("perm", tuple(reversed(axes)))
    if sorted(perm) != list(axes):
        raise Refusal(f"expected a permutation of {len(axes)} axes, got {list(perm)}")
    return source.emit(ops.Transpose(perm), [x], tuple(x.shape[axis] for axis in perm))


def _blocks(source: Source) -> tuple[Shape, int, bool]:
    """The image's shape, the block size, and whether a block's pixels are adjacent channels."""
    shape, block = source.input(0).shape, source.attribute("blocksize")
    mode = source.attribute("mode", "DCR")
    if len(shape) != 4 or block < 1:
        raise Refusal(
            f"expected 4 axes and a positive blocksize, got {format_shape(shape)} and {block}"
        )
    if mode not in ("DCR", "CRD"):
        raise Refusal(f"expected the mode DCR or CRD, got {mode!r}")
    return shape, block, mode == "CRD"


@reads("DepthToSpace")
def read_depth_to_space(source: Source) -> Tensor:
    (n, channels, h, w), block, adjacent = _blocks(source)
    c, rest = divmod(channels, block * block)
    if rest:
        raise Refusal(f"expected a multiple of {block * block} channels, got {channels}")
    parts = (n, c, block, block, h, w) if adjacent else (n, block, block, c, h, w)
    perm = (0, 1, 4, 2, 5, 3) if adjacent else (0, 3, 4, 1, 5, 2)
    moved = transpose(source, reshape(source, source.input(0), parts), perm)
    return reshape(source, moved, (n, c, h * block, w * block))


@reads("SpaceToDepth")
def read_space_to_depth(source: Source) -> Tensor:
    (n, c, height, width), block, adjacent = _blocks(source)
    h, w = height // block, width // block
    x = assumed(source, source.input(0), {2: h * block, 3: w * block})
    if x.shape[2:] != (h * block, w * block):
        raise Refusal(f"expected a height and width that {block} divides, got {height}x{width}")
    perm = (0, 1, 3, 5, 2, 4) if adjacent else (0, 3, 5, 1, 2, 4)
    moved = transpose(source, reshape(source, x, (n, c, h, block, w, block)), perm)
    return reshape(source, moved, (n, c * block * block, h, w))
