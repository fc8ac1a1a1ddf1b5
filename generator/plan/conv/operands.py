"""What a sliding-window kernel is planned from, and what comes of planning it."""

from dataclasses import dataclass

from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.sizes import odd_lines
from edgeinfer.generator.program import Image, Parameters
from edgeinfer.generator.symbolic import greatest
from edgeinfer.generator.view import View


@dataclass(frozen=True)
class Operands:
    input: Image
    output: Image
    residual: Image | None = None
    shortcut: Image | None = None
    # Where a dump gets the input of each of an int8 layer's followers, if the model names it.
    traces: tuple[View | None, ...] = ()
    # A dynamic layer's.
    input_zero: View | None = None
    input_scale: View | None = None

    @property
    def input_channel_pitch(self) -> int:
        return self.input.view.strides[1] if self.input.view else 1


@dataclass(frozen=True)
class Kernel:
    """A layer that is ready to be called, or to be a link of a chain."""

    op: Parameters
    description: str
    format: Format
    scratch_bytes: int = 0
    temporaries: tuple[View, ...] = ()
    may_overwrite_residual: bool = False


def spread_pitch(count: int, element_bytes: int) -> int:
    """In elements. Rows this far apart fall in every set of the cache."""
    return odd_lines(count * element_bytes) // element_bytes


def ring(tensor: Tensor, rows: int) -> Image:
    """The latest rows of an NCHW-shaped tensor, channels last, in a thread's scratch."""
    _, channels, _, width = tensor.shape
    size = tensor.dtype.itemsize
    pixel_pitch = spread_pitch(channels, size) if channels * size % 512 == 0 else channels
    row_pitch = spread_pitch(greatest(width) * pixel_pitch, size)
    return Image.ring(tensor, row_pitch=row_pitch, pixel_pitch=pixel_pitch, rows_held=rows)


def ring_bytes(image: Image) -> int:
    return image.rows_held * image.row_pitch * image.dtype.itemsize
