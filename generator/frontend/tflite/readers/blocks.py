"""Operators that trade blocks of pixels for channels, or for places in the batch."""

import math

from edgeinfer.generator.frontend.tflite.readers.movement import zero_of
from edgeinfer.generator.frontend.tflite.step import Step, reads
from edgeinfer.generator.graph import Tensor

_SWAP = (0, 1, 3, 2, 4, 5)
_LIMITS = "Constant blocks and margins."


@reads("DEPTH_TO_SPACE")
def read_depth_to_space(step: Step) -> Tensor:
    (batch, height, width, _), block = step.shape(0, 4), step.options("DepthToSpace").blockSize
    parts = step.reshape(step.stored(0), (batch, height, width, block, block, -1))
    return step.reshape(step.transpose(parts, _SWAP), (batch, height * block, width * block, -1))


@reads("SPACE_TO_DEPTH")
def read_space_to_depth(step: Step) -> Tensor:
    (batch, height, width, depth), block = step.shape(0, 4), step.options("SpaceToDepth").blockSize
    rows, columns = height // block, width // block
    parts = step.reshape(step.stored(0), (batch, rows, block, columns, block, depth))
    return step.reshape(step.transpose(parts, _SWAP), (batch, rows, columns, -1))


@reads("SPACE_TO_BATCH_ND", limits=_LIMITS)
def read_space_to_batch(step: Step) -> Tensor:
    blocks, margins = step.integers(1, "block shape"), step.integers(2, "paddings")
    pads = [0, *margins[::2], 0, 0, *margins[1::2], 0]
    x = step.onnx("Pad", step.stored(0), pads, zero_of(step))
    batch, *sizes, depth = x.shape
    counts = [size // block for size, block in zip(sizes, blocks, strict=True)]
    split = [length for pair in zip(counts, blocks, strict=True) for length in pair]
    last = len(split) + 1
    perm = (*range(2, last, 2), 0, *range(1, last, 2), last)
    moved = step.transpose(step.reshape(x, (batch, *split, depth)), perm)
    return step.reshape(moved, (batch * math.prod(blocks), *counts, depth))


@reads("BATCH_TO_SPACE_ND", limits=_LIMITS)
def read_batch_to_space(step: Step) -> Tensor:
    blocks, crops = step.integers(1, "block shape"), step.integers(2, "crops")
    _, *counts, depth = step.shape(0, 3, 4)
    sizes = [count * block for count, block in zip(counts, blocks, strict=True)]
    rank = len(blocks)
    paired = [axis for index in range(rank) for axis in (rank + 1 + index, index)]
    parts = step.reshape(step.stored(0), (*blocks, -1, *counts, depth))
    whole = step.reshape(step.transpose(parts, (rank, *paired, 2 * rank + 1)), (-1, *sizes, depth))
    stops = [size - crop for size, crop in zip(sizes, crops[1::2], strict=True)]
    return step.onnx("Slice", whole, crops[::2], stops, range(1, rank + 1))
