"""GridSample and AffineGrid, for deformable attention, optical flow and spatial transformers."""

import math

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import (
    choice,
    flag,
    float_input,
    reshape,
    shaped_input,
    transpose,
)
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.frontend.readers.window import spatial_sizes
from edgeinfer.generator.graph import FLOAT, Tensor, format_shape
from edgeinfer.generator.ops import Interpolation


@reads("GridSample", limits="Float32; 1 to 3 spatial axes. A position that is NaN gives NaN.")
def read_grid_sample(source: Source) -> Tensor:
    x, grid = float_input(source, 0), float_input(source, 1)
    rank = len(spatial_sizes(x))
    if len(grid.shape) != rank + 2 or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank):
        raise Refusal(
            f"expected a grid with {rank + 2} axes, the first of {x.shape[0]} and the last of "
            f"{rank}, got {format_shape(grid.shape)}"
        )
    prefix = "bi" if source.opset < 20 else ""
    modes: dict[str, Interpolation] = {
        f"{prefix}linear": "linear",
        "nearest": "nearest",
        f"{prefix}cubic": "cubic",
    }
    sample = ops.GridSample(
        mode=modes[choice(source, "mode", list(modes))],
        padding=choice(source, "padding_mode", ("zeros", "border", "reflection")),
        align_corners=flag(source, "align_corners"),
    )
    return source.emit(sample, [x, grid], x.shape[:2] + grid.shape[1:-1])


@reads("AffineGrid", limits="Float32; constant size.")
def read_affine_grid(source: Source) -> Tensor:
    """ONNX's own definition loses a batch axis of one."""
    size = source.integers(1, "size")
    if len(size) not in (4, 5) or min(size) < 1:
        raise Refusal(f"expected 4 or 5 positive sizes, got {list(size)}")
    batch, sizes, rank = size[0], size[2:], len(size) - 2
    theta = shaped_input(source, 0, "theta", (batch, rank, rank + 1))
    source.reserve_table(math.prod(sizes), 1)
    aligned = flag(source, "align_corners")
    centres = (np.linspace(-1, 1, n) * (1 if aligned else 1 - 1 / n) for n in sizes)
    points = np.stack([*np.meshgrid(*centres, indexing="ij")[::-1], np.ones(sizes)], -1)
    rows = source.literal(points.reshape(1, -1, rank + 1), FLOAT)
    moved = source.read_as("MatMul", [rows, transpose(source, theta, (0, 2, 1))])
    return reshape(source, moved, (batch, *sizes, rank))
